"""The main job: `merge` polls a `serve` over gRPC."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pyarrow.parquet as pq

from compare import process
from compare.simulator import DATABASE, addresses

from .product import Product
from .rows import Row

MERGE_RUNS = 10


@contextmanager
def serving(product: Product, flags: Sequence[str]) -> Iterator[tuple[process.Running, list[str]]]:
    """Runs a server, and gives it with the flags that point `merge` at it."""
    where = process.flags(database=DATABASE, rpc_port=0, metadata_port=0)
    with process.start([product.binary, "serve", *flags, *where]) as server:
        yield server, [*addresses(server), *process.flags(database=DATABASE)]


def stream(product: Product, serve: Sequence[str], merge: Sequence[str]) -> Path:
    """Merges all that a new server publishes. Returns the folder in which it recorded that."""
    record = product.new_path("record")
    serve = [*serve, *process.flags(record=record)]
    with ThreadPoolExecutor(1) as pool, serving(product, serve) as (server, source):
        drained = pool.submit(server.wait_for, "drained")
        # On a busy machine a server that is still publishing can look idle.
        for _ in range(MERGE_RUNS):
            product.run("merge", *source, "--trigger-mode", "available-now", *merge)
            if drained.done():
                break
        assert drained.done(), f"{MERGE_RUNS} runs of merge left changes on the server"
        drained.result()
        server.stop()
    return record


def stream_accounts(product: Product, target: Path | str, *flags: str, seed: int) -> list[Row]:
    """Merges changes to `savingaccount`, and returns them. Every seed has the same keys."""
    table = "savingaccount"
    serve = process.flags(benchmark="hybench", tables=table, rows=300, changes=600, seed=seed)
    merge = [*process.flags(table=table, target_path=target), *flags]
    changes = pq.read_table(stream(product, serve, merge) / f"{table}.parquet").to_pylist()
    assert len(changes) == 600
    return list(changes)
