"""Runs `pixels-delta merge` or `import` on a Spark cluster, a shard in each task.

    spark-submit launch.py --binary pixels-delta --shards 4 merge --database D --table T ...

Spark places the tasks and restarts those that fail. Every shard needs a task slot at all times.
"""

import argparse
import os
import subprocess
import time
from pathlib import Path

from pyspark import SparkConf, SparkContext, SparkFiles

WRONG_USAGE = 2
# Spark retries at once, when the failed attempt may still hold its spool.
PAUSE_BEFORE_RETRY_SECONDS = 5


def run_shard(binary_name: str, command: list[str], shard: str) -> tuple[int, str]:
    """Returns the exit status and the output of a shard that another attempt would not change."""
    binary = Path(SparkFiles.get(binary_name))
    binary.chmod(0o755)
    # Spark ends a task by killing this process. The shard then sees its input end and stops
    # cleanly, in a session of its own so that the kill does not reach it.
    reading, writing = os.pipe()
    try:
        done = subprocess.run(
            [binary, *command, "--shard", shard],
            stdin=reading,
            stdout=subprocess.PIPE,
            text=True,
            env=os.environ | {"PIXELS_STOP_ON_EOF": "1"},
            start_new_session=True,
        )
    finally:
        os.close(reading)
        os.close(writing)
    if done.returncode not in (0, WRONG_USAGE):
        time.sleep(PAUSE_BEFORE_RETRY_SECONDS)
        raise RuntimeError(f"shard {shard} exited with {done.returncode}; see its executor's log")
    return done.returncode, done.stdout


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.add_argument("--binary", type=Path, required=True, help="built for the executors")
    parser.add_argument("--shards", type=int, required=True, help="the number of tasks")
    parser.add_argument("command", choices=["merge", "import"])
    parser.add_argument("flags", nargs=argparse.REMAINDER, help="passed on to every shard")
    options = parser.parse_args()
    if not options.binary.is_file():
        parser.error(f"there is no file {options.binary}")
    if options.shards < 1:
        parser.error("--shards must be at least 1")

    name, command = options.binary.name, [options.command, *options.flags]
    shards = [f"{index}/{options.shards}" for index in range(options.shards)]
    # A second copy of a task would only be refused.
    conf = SparkConf().set("spark.speculation", "false")
    with SparkContext(conf=conf) as spark:
        spark.addFile(str(options.binary.absolute()))
        tasks = spark.parallelize(shards, len(shards))
        results = tasks.map(lambda shard: run_shard(name, command, shard)).collect()
    for shard, (_, output) in zip(shards, results, strict=True):
        print(f"shard={shard}", *output.split())
    if any(status == WRONG_USAGE for status, _ in results):
        parser.error("the shards refused these flags; an executor's log says why")


if __name__ == "__main__":
    main()
