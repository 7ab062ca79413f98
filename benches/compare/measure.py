"""Runs a command, then prints its start, times and peak memory as more `key=value` lines.

This is a process of its own because Linux starts a child's peak at its parent's, and the
driver holds gigabytes after a DuckDB query. The floor here is a bare interpreter's 10 MB.
"""

import os
import sys
import time


def main(command: list[str]) -> int:
    started_at, started = time.time(), time.perf_counter()
    _, status, usage = os.wait4(os.posix_spawn(command[0], command, os.environ), 0)
    seconds = time.perf_counter() - started
    unit = 1 if sys.platform == "darwin" else 1024
    print(f"process_started={started_at}")
    print(f"process_seconds={seconds}")
    print(f"process_processor_seconds={usage.ru_utime + usage.ru_stime}")
    print(f"process_peak_bytes={usage.ru_maxrss * unit}")
    return os.waitstatus_to_exitcode(status)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
