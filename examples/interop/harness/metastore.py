"""A real Hive Metastore on loopback, from the jars that come with Spark."""

import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from compare import process

# Hive 2's own `main` listens on every address, so this puts its handler behind a loopback socket.
# It also answers each line `database table` with that entry, as hexadecimal JSON.
SERVER = """
import java.net.InetSocketAddress;
import java.util.*;
import org.apache.hadoop.hive.conf.HiveConf;
import org.apache.hadoop.hive.metastore.*;
import org.apache.hadoop.hive.metastore.api.NoSuchObjectException;
import org.apache.hadoop.hive.thrift.TUGIContainingTransport;
import org.apache.thrift.TSerializer;
import org.apache.thrift.protocol.TSimpleJSONProtocol;
import org.apache.thrift.server.TThreadPoolServer;
import org.apache.thrift.transport.TServerSocket;

public class Server {
    public static void main(String[] port) throws Exception {
        var handler = HiveMetaStore.newRetryingHMSHandler("test", new HiveConf(), false);
        var address = new InetSocketAddress("127.0.0.1", Integer.parseInt(port[0]));
        var options = new TThreadPoolServer.Args(new TServerSocket(address))
            .processor(new TUGIBasedProcessor<>(handler))
            .transportFactory(new TUGIContainingTransport.Factory());
        new Thread(new TThreadPoolServer(options)::serve).start();
        System.out.println("ready=true");
        for (var names = new Scanner(System.in); names.hasNext(); ) {
            byte[] entry;
            try {
                var table = handler.get_table(names.next(), names.next());
                entry = new TSerializer(new TSimpleJSONProtocol.Factory()).serialize(table);
            } catch (NoSuchObjectException missing) {
                entry = "null".getBytes();
            }
            System.out.println("entry=" + HexFormat.of().formatHex(entry));
        }
        System.exit(0);
    }
}
"""


class Metastore:
    """Keeps its port and its entries through `stop` and `start`. Nothing listens at first."""

    def __init__(self, jars: Path, folder: Path) -> None:
        self.port = process.free_port()
        self.uri = f"thrift://127.0.0.1:{self.port}"
        self._jars = jars
        self._folder = folder
        self._running = ExitStack()

    @property
    def spark_settings(self) -> dict[str, str]:
        return {
            "spark.sql.catalogImplementation": "hive",
            "spark.hadoop.hive.metastore.uris": self.uri,
            "spark.hadoop.hive.exec.scratchdir": str(self._folder / "scratch"),
        }

    def start(self) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        source = self._folder / "Server.java"
        source.write_text(SERVER)
        # The rules for entries, such as which column types may change, stay at Hive's defaults.
        settings = {
            "javax.jdo.option.ConnectionURL": f"jdbc:derby:{self._folder}/derby;create=true",
            "datanucleus.schema.autoCreateAll": "true",
            "hive.metastore.schema.verification": "false",
            "hive.metastore.warehouse.dir": f"file://{self._folder}/warehouse",
            "derby.stream.error.file": self._folder / "derby.log",
            "derby.system.durability": "test",
        }
        java: process.Command = [
            *("java", "-Xmx512m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"),
            *(f"-D{name}={value}" for name, value in settings.items()),
            *("-cp", self._jars / "*", source, self.port),
        ]
        self._server = self._running.enter_context(process.start(java))
        self._server.wait_for("ready")

    def stop(self) -> None:
        self._running.close()

    def entry(self, name: str) -> Any:
        """The Thrift `Table` of `database.table` as Hive itself reads it, or None."""
        print(*name.split("."), file=self._server.child.stdin, flush=True)
        return json.loads(bytes.fromhex(self._server.wait_for("entry")["entry"]))

    def columns(self, name: str) -> list[tuple[str, str]]:
        """Each one's name and type. A table without an entry has none."""
        entry = self.entry(name)
        return [(it["name"], it["type"]) for it in entry["sd"]["cols"]] if entry else []


@contextmanager
def stopped(tools: Path, folder: Path) -> Iterator[Metastore]:
    (jars,) = tools.glob("spark/lib/*/site-packages/pyspark/jars")
    metastore = Metastore(jars, folder)
    try:
        yield metastore
    finally:
        metastore.stop()
