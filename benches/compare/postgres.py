"""A private Postgres on loopback, which LakeSoul needs for its catalog."""

import os
import secrets
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from . import process
from .bench import Bench
from .errors import BenchmarkError

HOST = "127.0.0.1"
DATABASE = "postgres"
ROLE = "benchmark"
START_SECONDS = 30


@dataclass(frozen=True)
class Postgres:
    programs: Path
    port: int
    password: str

    @property
    def _address(self) -> list[str]:
        return process.flags(host=HOST, port=self.port, username=ROLE, dbname=DATABASE)

    def run_script(self, script: Path) -> None:
        options = ["--no-psqlrc", "--set=ON_ERROR_STOP=1", f"--file={script}"]
        process.run(
            [self.programs / "psql", *self._address, *options], {"PGPASSWORD": self.password}
        )

    def is_ready(self) -> bool:
        command = [str(self.programs / "pg_isready"), "--quiet", *self._address]
        return subprocess.run(command, env=process.environment({})).returncode == 0


@contextmanager
def serving(bench: Bench) -> Iterator[Postgres]:
    """Runs a server with default settings, so it syncs each transaction."""
    # Postgres does not run as root.
    user = "nobody" if os.geteuid() == 0 else None
    with socket.create_server((HOST, 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory(prefix="benchmark-postgres-") as name:
        folder = Path(name)
        # Another user may not be able to enter root's folders, and an installation cannot be moved.
        installation = bench.installed("postgres", folder if user else None)
        if user:
            shutil.chown(folder, user)
        server = Postgres(installation / "bin", port, secrets.token_hex(16))
        data = _initialize(server, folder, user)
        settings = [f"--listen-addresses={HOST}", f"--port={port}", "--unix-socket-directories="]
        with process.start(
            [server.programs / "postgres", "-D", data, *settings], user=user
        ) as running:
            deadline = time.monotonic() + START_SECONDS
            while not server.is_ready():
                if running.child.poll() is not None or time.monotonic() > deadline:
                    raise running.failure("did not become ready")
                time.sleep(0.1)
            yield server


def _initialize(server: Postgres, folder: Path, user: str | None) -> Path:
    data, password = folder / "data", folder / "password"
    password.write_text(server.password)
    if user:
        shutil.chown(password, user)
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
        cwd=folder,
        user=user,
        env=process.environment({}),
    )
    if done.returncode != 0:
        raise BenchmarkError(f"initdb exited with {done.returncode}:\n{done.stderr}")
    return data
