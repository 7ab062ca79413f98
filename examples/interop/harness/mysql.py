"""A private MySQL on loopback."""

import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from compare import kafka, process
from compare.postgres import HOST


@dataclass(frozen=True)
class MySql:
    programs: Path
    port: int

    def attempt(self, script: str) -> subprocess.CompletedProcess[str]:
        address = [f"--host={HOST}", f"--port={self.port}", "--user=root"]
        options = ["--skip-column-names", "--default-character-set=utf8mb4"]
        command = [str(self.programs / "mysql"), "--no-defaults", *address, *options]
        return subprocess.run(command, input=script, capture_output=True, text=True)

    def sql(self, script: str) -> str:
        done = self.attempt(script)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def connector(self, name: str, folder: Path) -> dict[str, process.Word]:
        return kafka.connector(name, 3) | {
            "connector.class": "io.debezium.connector.mysql.MySqlConnector",
            "database.port": self.port,
            "database.user": "debezium",
            "database.password": "secret",
            "database.server.id": 77,
            "schema.history.internal": "io.debezium.storage.file.history.FileSchemaHistory",
            "schema.history.internal.file.filename": folder / f"{name}.history",
        }


@contextmanager
def running(installation: Path, folder: Path) -> Iterator[MySql]:
    server = MySql(installation / "bin", process.free_port())
    daemon = [
        str(server.programs / "mysqld"),
        "--no-defaults",
        "--user=root",
        f"--datadir={folder}",
    ]
    subprocess.run([*daemon, "--initialize-insecure"], check=True, capture_output=True)
    listen = [f"--bind-address={HOST}", f"--port={server.port}", "--socket=", "--mysqlx=OFF"]
    with process.start([*daemon, *listen, "--default-time-zone=+00:00"]) as started:
        kafka.until(started, lambda: server.attempt("SELECT 1").returncode == 0)
        server.sql("CREATE USER debezium IDENTIFIED BY 'secret'; GRANT ALL ON *.* TO debezium")
        yield server
