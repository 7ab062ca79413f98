"""A Spark standalone cluster on loopback: a master and two workers."""

import os
import signal
import socket
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from compare import process
from compare.bench import ROOT

# Only so that a hang fails its test.
GIVE_UP_SECONDS = 300


@dataclass(frozen=True)
class Cluster:
    home: Path
    url: str
    folder: Path
    variables: Mapping[str, str]
    workers: list[process.Running]

    def submit(self, binary: Path, shards: int, variables: Mapping[str, str]) -> list[str]:
        """The start of a command that runs the launcher."""
        settings = {
            "spark.driver.host": "127.0.0.1",
            "spark.ui.enabled": "false",
            "spark.executor.memory": "512m",
            "spark.task.maxFailures": "10",
        } | {f"spark.executorEnv.{name}": value for name, value in variables.items()}
        return [
            str(self.home / "bin/spark-submit"),
            *process.flags(master=self.url),
            *(word for item in settings.items() for word in ("--conf", "=".join(item))),
            str(ROOT / "examples/spark/launch.py"),
            *process.flags(binary=binary, shards=shards),
        ]


@contextmanager
def start(tools: Path, folder: Path) -> Iterator[Cluster]:
    (home,) = tools.glob("spark/lib/*/site-packages/pyspark")
    port = process.free_port()
    variables = {
        "SPARK_HOME": str(home),
        "SPARK_LOCAL_IP": "127.0.0.1",
        "SPARK_LOCAL_DIRS": str(folder / "local"),
        "SPARK_DAEMON_MEMORY": "512m",
        "SPARK_MASTER_OPTS": "-Dspark.master.rest.enabled=false",
        "PYSPARK_PYTHON": str(tools / "spark/bin/python"),
    }
    url, where = f"spark://127.0.0.1:{port}", process.flags(host="127.0.0.1", webui_port=0)
    with ExitStack() as running:

        def daemon(name: str, *words: process.Word) -> process.Running:
            command = [home / "bin/spark-class", f"org.apache.spark.deploy.{name}", *where, *words]
            return running.enter_context(process.start(command, variables))

        daemon("master.Master", "--port", port)
        wait_until(lambda: _is_listening(port))
        size = process.flags(cores=2, memory="1g")
        workers = [daemon("worker.Worker", *size, "--work-dir", folder / n, url) for n in "ab"]
        yield Cluster(home, url, folder, variables, workers)


def family(root: int) -> dict[int, str]:
    """The command line of a process that we started, and of all its descendants."""
    try:
        found = {root: Path(f"/proc/{root}/cmdline").read_text().replace("\0", " ")}
        children = [file.read_text() for file in Path(f"/proc/{root}/task").glob("*/children")]
    except OSError:
        return {}
    for child in " ".join(children).split():
        found |= family(int(child))
    return found


def shards_on(worker: process.Running) -> list[int]:
    return [pid for pid, command in family(worker.child.pid).items() if " --shard " in command]


def kill_machine(worker: process.Running) -> None:
    for pid in reversed(family(worker.child.pid)):
        os.kill(pid, signal.SIGKILL)


def is_running(pid: int) -> bool:
    return bool(family(pid).get(pid))


def wait_until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + GIVE_UP_SECONDS
    while not condition():
        assert time.monotonic() < deadline, "the wait did not end"
        time.sleep(0.2)


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
