"""The timing loop of the peers. It runs in their environments, so it needs no package."""

import time
from collections.abc import Callable, Iterable
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def each(key: str, step: Callable[[Item], Result], items: Iterable[Item]) -> Result:
    """Prints the seconds of each step as `Finished.times` reads them. Gives the last result."""
    times = []
    for item in items:
        started = time.perf_counter()
        result = step(item)
        times.append(time.perf_counter() - started)
    print(f"{key}={','.join(map(str, times))}")
    return result
