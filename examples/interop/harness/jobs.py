"""Jobs that run while a test does something to them, and the changes that they must not lose."""

import json
import os
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pyarrow.parquet as pq

from compare import process
from compare.datasets import OP
from compare.simulator import DATABASE

from .model import Model
from .product import Product
from .rows import Row, assert_same, without
from .stream import serving

# Only so that a hang fails its test instead of the whole run.
DEADLINE_SECONDS = 120
SHOWN_CHARACTERS = 3000

TABLE = "savingaccount"
KEY = "accountID"
# So many that a change is almost never hidden by a later one to its key.
KEY_COUNT = 10_000_000


def until(what: str, has_happened: Callable[[], object]) -> None:
    deadline = time.monotonic() + DEADLINE_SECONDS
    while not has_happened():
        assert time.monotonic() < deadline, f"waited in vain for {what}"
        time.sleep(0.05)


@dataclass(frozen=True)
class Job:
    running: process.Running

    @property
    def log(self) -> str:
        # Seeking would move the job's position in the file too.
        file = self.running.log.fileno()
        return os.pread(file, os.fstat(file).st_size, 0).decode(errors="replace")

    @property
    def has_ended(self) -> bool:
        return self.running.child.poll() is not None

    def signal(self, number: int) -> None:
        self.running.child.send_signal(number)

    def wait_for_commit(self) -> None:
        until("a commit", lambda: self.has_ended or "INFO committed" in self.log)
        assert not self.has_ended, "the job ended by itself"

    def wait(self) -> int:
        until("the job to end", lambda: self.has_ended)
        return self.running.child.returncode


@contextmanager
def job(product: Product, *words: process.Word) -> Iterator[Job]:
    """Prints the end of the job's log, which pytest shows if the test fails."""
    with process.start([product.binary, *words], product.variables) as running:
        started = Job(running)
        try:
            yield started
        finally:
            running.child.kill()
            command, status = " ".join(map(str, words)), running.child.wait()
            log = started.log[-SHOWN_CHARACTERS:]
            print(f"`{command}` exited with {status}:\n{log}", file=sys.stderr)


@dataclass(frozen=True)
class Pixels:
    """A server with a fixed number of changes to one table."""

    server: process.Running
    rpc_port: int
    metadata_port: int
    record: Path
    drained: Future[dict[str, str]]

    def merge(self, *flags: str, **values: process.Word) -> list[str]:
        """The words of a `merge` from this server. `values` may name other ports."""
        source: dict[str, process.Word] = {
            "rpc_host": "127.0.0.1",
            "rpc_port": self.rpc_port,
            "metadata_host": "127.0.0.1",
            "metadata_port": self.metadata_port,
            "database": DATABASE,
            "table": TABLE,
        }
        return ["merge", *flags, *process.flags(**source | values)]

    def drain(self, product: Product, *flags: str) -> None:
        """Merges what is left in the spool and on the server."""

        def merge_all() -> bool:
            product.run(*self.merge(*flags, trigger_mode="available-now"))
            return self.drained.done()

        until("the server to be drained", merge_all)

    def assert_all_in(self, rows: Sequence[Row]) -> None:
        model = Model([KEY])
        model.apply(self._changes())
        assert_same("the table", rows, model.rows)

    def assert_all_in_but_unconfirmed(self, rows: Sequence[Row]) -> None:
        """Allows the loss of each reply that its client did not follow with another poll."""
        changes = self._changes()
        replies = json.loads((self.record / "unconfirmed.json").read_text())
        unconfirmed = {serial for reply in replies for serial in reply}
        # A key may be as its last sure change left it, or as any change after that did.
        allowed: dict[int, list[Row | None]] = defaultdict(lambda: [None])
        for serial, (change, row) in enumerate(zip(changes, without(changes, OP), strict=True)):
            if serial not in unconfirmed:
                allowed[row[KEY]].clear()
            allowed[row[KEY]].append(None if change[OP] == "DELETE" else row)
        found = {row[KEY]: row for row in rows}
        assert len(found) == len(rows), "a key is there twice"
        wrong = [key for key in {*allowed, *found} if found.get(key) not in allowed[key]]
        assert not wrong, f"{len(wrong)} keys lack a change that was not in flight: {wrong[:4]}"

    def _changes(self) -> list[Row]:
        """Stops the server, which completes its record."""
        self.drained.result(DEADLINE_SECONDS)
        self.server.stop()
        return list(pq.read_table(self.record / f"{TABLE}.parquet").to_pylist())


@contextmanager
def pixels(product: Product, **workload: process.Word) -> Iterator[Pixels]:
    """`workload` holds flags of `serve`, such as `changes` and `rate`."""
    record = product.new_path("record")
    serve = process.flags(tables=TABLE, rows=KEY_COUNT, record=record, **workload)
    with ThreadPoolExecutor(1) as pool, serving(product, serve) as (server, source):
        ports = (int(source[source.index(flag) + 1]) for flag in ("--rpc-port", "--metadata-port"))
        rpc_port, metadata_port = ports
        drained = pool.submit(server.wait_for, "drained")
        yield Pixels(server, rpc_port, metadata_port, record, drained)
