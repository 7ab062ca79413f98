"""A private Postgres on loopback, for LakeSoul's catalog and as a source of changes."""

import os
import secrets
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from . import process
from .bench import ROOT
from .errors import BenchmarkError

HOST = "127.0.0.1"
DATABASE = "postgres"
ROLE = "benchmark"
START_SECONDS = 30
# Postgres does not run as root.
USER = "nobody" if os.geteuid() == 0 else None


@dataclass(frozen=True)
class Postgres:
    programs: Path
    port: int
    password: str
    # The server's own, which its user can read.
    folder: Path

    def url(self, database: str = DATABASE, user: str = ROLE) -> str:
        return f"postgres://{user}:{self.password}@{HOST}:{self.port}/{database}"

    def client(self, program: str, database: str = DATABASE) -> list[str]:
        return [str(self.programs / program), f"--dbname={self.url(database)}"]

    def sql(self, script: str, database: str = DATABASE) -> str:
        options = ["--no-psqlrc", "--set=ON_ERROR_STOP=1", "--tuples-only", "--no-align", "--quiet"]
        done = subprocess.run(
            [*self.client("psql", database), *options],
            input=script,
            capture_output=True,
            text=True,
            env=process.environment({}),
        )
        if done.returncode != 0:
            raise BenchmarkError(f"psql exited with {done.returncode}:\n{done.stderr}")
        return done.stdout.strip()

    def is_ready(self) -> bool:
        command = [*self.client("pg_isready"), "--quiet"]
        return subprocess.run(command, env=process.environment({})).returncode == 0

    @contextmanager
    def running(self, *settings: str, stop: int = signal.SIGINT) -> Iterator[None]:
        """With default settings it syncs each transaction. SIGQUIT stops it as a crash would."""
        listen = [f"--listen-addresses={HOST}", f"--port={self.port}", "--unix-socket-directories="]
        command: process.Command = [self.programs / "postgres", "-D", self.folder / "data"]
        with process.start([*command, *listen, *settings], user=USER) as running:
            deadline = time.monotonic() + START_SECONDS
            while not self.is_ready():
                if running.child.poll() is not None or time.monotonic() > deadline:
                    raise running.failure("did not become ready")
                time.sleep(0.1)
            try:
                yield
            finally:
                running.child.send_signal(stop)
                running.child.wait(process.STOP_SECONDS)


@contextmanager
def cluster() -> Iterator[Postgres]:
    """A new server that is yet to be started."""
    port = process.free_port()
    with tempfile.TemporaryDirectory(prefix="postgres-") as name:
        # Another user may not be able to enter root's folders, and an installation cannot be moved.
        tools = name if USER else os.environ["PIXELS_DELTA_TOOLS"]
        variables = os.environ | {"PIXELS_DELTA_TOOLS": tools}
        subprocess.run([ROOT / "scripts/install-engines", "postgres"], check=True, env=variables)
        if USER:
            shutil.chown(name, USER)
        server = Postgres(Path(tools, "postgres/bin"), port, secrets.token_hex(16), Path(name))
        _initialize(server)
        yield server


def _initialize(server: Postgres) -> None:
    data, password = server.folder / "data", server.folder / "password"
    password.write_text(server.password)
    if USER:
        shutil.chown(password, USER)
    options = process.flags(
        pgdata=data,
        username=ROLE,
        pwfile=password,
        auth="scram-sha-256",
        locale="C",
        encoding="UTF8",
    )
    done = subprocess.run(
        [str(server.programs / "initdb"), *options],
        capture_output=True,
        text=True,
        cwd=server.folder,
        user=USER,
        env=process.environment({}),
    )
    if done.returncode != 0:
        raise BenchmarkError(f"initdb exited with {done.returncode}:\n{done.stderr}")
