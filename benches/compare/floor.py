"""What a commit would still cost if either the disk or the computing were free."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from . import delta_log
from .engines import Run
from .results import Figure, milliseconds

CONCURRENT_SYNCS = 8


def figures(run: Run, scratch: Path) -> list[Figure]:
    busy_seconds = run.process.processor_seconds / len(os.sched_getaffinity(0))
    return [
        milliseconds("Floor if the disk took no time", run.per_commit(busy_seconds)),
        milliseconds("Floor if computing took no time", run.per_commit(_store_again(run, scratch))),
    ]


def _store_again(run: Run, folder: Path) -> float:
    """The seconds that it takes to write and sync files like those of the run's merges."""
    commits = [_files_of(merge, run.table) for merge in delta_log.merges(run.table)]
    content = memoryview(os.urandom(max(size for files in commits for _, size in files)))
    for parent in {path.parent for files in commits for path, _ in files}:
        (folder / parent).mkdir(parents=True, exist_ok=True)
    os.sync()
    started = time.perf_counter()
    with ThreadPoolExecutor(CONCURRENT_SYNCS) as pool:
        for *files, (entry, entry_size) in commits:
            list(pool.map(lambda file: _store(folder / file[0], content[: file[1]]), files))
            _store(folder / entry, content[:entry_size])
    return time.perf_counter() - started


def _files_of(merge: delta_log.Commit, table: Path) -> list[tuple[Path, int]]:
    """With their sizes. The log's entry comes last."""
    vectors = (add.get("deletionVector") or {} for add in merge.actions("add"))
    vector_bytes = sum(vector.get("sizeInBytes", 0) for vector in vectors)
    files = [*merge.new_files("add"), merge.path]
    sized = [(file.relative_to(table), file.stat().st_size) for file in files]
    return [(Path(f"vectors-{merge.version}"), vector_bytes), *sized]


def _store(path: Path, content: memoryview) -> None:
    with path.open("xb") as file:
        file.write(content)
        file.flush()
        os.fdatasync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    parent = os.open(path.parent, os.O_RDONLY)
    os.fsync(parent)
    os.close(parent)
