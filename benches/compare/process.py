"""Child processes: measured runs, and servers that last for a `with` block."""

import os
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from .errors import BenchmarkError

Word = str | float | Path
Command = Sequence[Word]

STOP_SECONDS = 60
ERROR_TAIL_CHARACTERS = 4000


@dataclass(frozen=True)
class Finished:
    """A whole process, from its start to its exit. `started` compares with the times of files."""

    started: float
    seconds: float
    processor_seconds: float
    peak_bytes: int
    printed: dict[str, str]

    def times(self, key: str = "seconds") -> list[float]:
        """What a peer printed of each of its steps."""
        return [float(word) for word in self.printed[key].split(",")]


def peer(python: Word, module: str) -> Command:
    """Runs a module of this package in a peer's Python, isolated from the caller's settings."""
    start = (
        f"import runpy, sys; sys.path.append({str(Path(__file__).parents[1])!r}); "
        f"runpy.run_module('compare.{module}', run_name='__main__')"
    )
    return [python, "-I", "-c", start]


def flags(**values: Word) -> list[str]:
    """`flags(csv_root=x)` is `["--csv-root", "x"]`."""
    return [
        word
        for name, value in values.items()
        for word in ("--" + name.replace("_", "-"), str(value))
    ]


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def key_values(output: str) -> dict[str, str]:
    return dict(word.split("=", 1) for word in output.split() if "=" in word)


def run(command: Command, variables: Mapping[str, str] | None = None) -> Finished:
    measure = [sys.executable, "-I", "-S", Path(__file__).with_name("measure.py")]
    done = subprocess.run(
        [str(word) for word in (*measure, *command)],
        capture_output=True,
        text=True,
        env=environment(variables or {}),
    )
    if done.returncode != 0:
        raise _failure(command, f"exited with {done.returncode}", done.stderr)
    printed = key_values(done.stdout)
    return Finished(
        float(printed.pop("process_started")),
        float(printed.pop("process_seconds")),
        float(printed.pop("process_processor_seconds")),
        int(printed.pop("process_peak_bytes")),
        printed,
    )


@dataclass(frozen=True)
class Running:
    """A process that runs until it is told to stop."""

    command: Command
    child: subprocess.Popen[str]
    log: IO[str]

    def wait_for(self, *keys: str) -> dict[str, str]:
        """Reads `key=value` lines until every one of `keys` has come."""
        printed: dict[str, str] = {}
        for line in self.child.stdout or ():
            printed |= key_values(line)
            if printed.keys() >= set(keys):
                return printed
        raise self.failure(f"ended before it printed {' and '.join(keys)}")

    def stop(self) -> dict[str, str]:
        """Sends SIGTERM, requires a clean exit, and returns what the process printed."""
        self.child.terminate()
        output, _ = self.child.communicate(timeout=STOP_SECONDS)
        if self.child.returncode != 0:
            raise self.failure(f"exited with {self.child.returncode}")
        return key_values(output)

    def logged(self) -> str:
        """Read without a seek, since the process writes at the same position."""
        descriptor = self.log.fileno()
        return os.pread(descriptor, os.fstat(descriptor).st_size, 0).decode(errors="replace")

    def resident_bytes(self) -> int:
        if self.child.poll() is not None:
            raise self.failure(f"exited with {self.child.returncode}")
        pages = Path(f"/proc/{self.child.pid}/statm").read_text().split()[1]
        return int(pages) * os.sysconf("SC_PAGE_SIZE")

    def failure(self, what: str) -> BenchmarkError:
        return _failure(self.command, what, self.logged())


@contextmanager
def start(
    command: Command, variables: Mapping[str, str] | None = None, user: str | None = None
) -> Iterator[Running]:
    with (
        tempfile.TemporaryFile("w+", errors="replace") as log,
        subprocess.Popen(
            [str(word) for word in command],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
            user=user,
            env=environment(variables or {}),
        ) as child,
    ):
        try:
            yield Running(command, child, log)
        finally:
            child.terminate()
            try:
                child.wait(STOP_SECONDS)
            except subprocess.TimeoutExpired:
                child.kill()


def environment(variables: Mapping[str, str]) -> dict[str, str]:
    """Ours, less whatever would change an engine's defaults or lead it to a real account."""
    clouds = ("AWS_", "AZURE_", "GOOGLE_", "IDENTITY_")
    settings = (*clouds, "LAKESOUL_", "MINIO_", "PG", "PIXELS_", "SAIL_", "SPARK_", "PYSPARK_")
    kept = {name: value for name, value in os.environ.items() if not name.startswith(settings)}
    return {**kept, "AWS_EC2_METADATA_DISABLED": "true", **variables}


def _failure(command: Command, what: str, log: str) -> BenchmarkError:
    start_of_command = " ".join(str(word) for word in command[:8])
    return BenchmarkError(f"`{start_of_command}` {what}:\n{log[-ERROR_TAIL_CHARACTERS:]}")
