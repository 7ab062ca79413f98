"""The records that Debezium leaves in a topic when it crashes and sends events again."""

import random
from collections.abc import Iterator
from itertools import count, pairwise
from typing import Any

from .topics import UNCHANGED, event

Record = dict[str, Any]
# An event's op, key, value and the name of its header.
Event = tuple[str, int, str | None, str | None]

KEYS = range(1, 9)
CHANGE_COUNT = 120


class Stream:
    """Random changes to a table with a large value, of which a third are changes of key."""

    def __init__(self, seeded: random.Random, table: str) -> None:
        self.seeded, self.table = seeded, table
        self.partition_count = seeded.randint(1, 4)
        self.has_truncates = self.seeded.random() < 0.5
        self.rows: dict[int, str] = {}
        self.clock = count(1)
        changes = [self._change(lsn) for lsn in range(CHANGE_COUNT)]
        self.records = list(self._send(changes))

    def parts(self, part_count: int) -> list[list[Record]]:
        cuts = sorted(self.seeded.sample(range(1, len(self.records)), part_count - 1))
        return [self.records[start:end] for start, end in pairwise([0, *cuts, None])]

    def _change(self, lsn: int) -> list[Event]:
        if self.has_truncates and self.seeded.random() < 0.03:
            self.rows.clear()
            return [("t", 0, None, None)]
        key, other = self.seeded.sample(KEYS, 2)
        kind = self.seeded.choice(["delete", "keep", "set", "move", "move", "move"])
        if key not in self.rows or kind == "set":
            op = "u" if key in self.rows else "c"
            self.rows[key] = f"value {lsn}"
            return [(op, key, self.rows[key], None)]
        if kind == "delete":
            del self.rows[key]
            return [("d", key, None, None)]
        if kind == "keep" or other in self.rows:
            return [("u", key, UNCHANGED, None)]
        self.rows[other] = self.rows.pop(key)
        name = self.seeded.choice([UNCHANGED, UNCHANGED, self.rows[other]])
        return [("d", key, None, "newkey"), ("c", other, name, "oldkey")]

    def _send(self, changes: list[list[Event]]) -> Iterator[Record]:
        """At a crash, each partition lacks some of its last records."""
        start = 0
        for end in sorted(self.seeded.sample(range(20, len(changes)), 4)):
            records = list(self._records(changes, start, end))
            kept = [len(records) - self.seeded.randrange(15) for _ in range(self.partition_count)]
            lost = [it for at, it in enumerate(records) if at >= kept[it[1]["partition"]]]
            yield from (it for at, (_, it) in enumerate(records) if at < kept[it["partition"]])
            start = max(start, min([end, *(lsn for lsn, _ in lost)]) - self.seeded.randrange(40))
        yield from (record for _, record in self._records(changes, start, len(changes)))

    def _records(
        self, changes: list[list[Event]], start: int, end: int
    ) -> Iterator[tuple[int, Record]]:
        for lsn in range(start, end):
            for op, key, name, header in changes[lsn]:
                place = {"partition": key % self.partition_count}
                headers = {f"__debezium.{header}": "{}"} if header else {}
                record = event(op, key, name, next(self.clock), lsn + 1, headers=headers)
                record["value"]["payload"]["source"]["table"] = self.table
                yield lsn, record | place
                if op == "d":
                    yield lsn, {"key": {"id": key}, "value": None} | place
