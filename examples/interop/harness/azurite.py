"""The blob service of Azurite, Microsoft's emulator of Azure Storage, on loopback."""

import base64
import hmac
import secrets
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from email.utils import formatdate
from pathlib import Path
from urllib.parse import quote, urlencode
from xml.etree import ElementTree

from compare import process

ACCOUNT = "account"
CONTAINER = "lake"
START_SECONDS = 120


def new_key() -> str:
    return base64.b64encode(secrets.token_bytes(64)).decode()


class Azurite:
    root = f"az://{CONTAINER}"

    def __init__(self, port: int) -> None:
        self.port = port
        self.key = new_key()
        self.options = self.options_at(port)

    def options_at(self, port: int) -> dict[str, str]:
        """What a client needs, as variables. `port` may be that of a relay."""
        return {
            "AZURE_STORAGE_ENDPOINT": f"http://127.0.0.1:{port}/{ACCOUNT}",
            "AZURE_STORAGE_ACCOUNT_NAME": ACCOUNT,
            "AZURE_STORAGE_ACCOUNT_KEY": self.key,
        }

    def names(self, prefix: str) -> list[str]:
        query = {"restype": "container", "comp": "list", "prefix": prefix}
        listing = ElementTree.fromstring(self.request("GET", "", query))
        assert not listing.findtext("NextMarker"), "there is a second page"
        return [name.text or "" for name in listing.iterfind("Blobs/Blob/Name")]

    def read(self, name: str) -> bytes:
        return self.request("GET", f"/{name}", {})

    def request(self, method: str, blob: str, query: dict[str, str]) -> bytes:
        """Without a body, signed with the shared key."""
        path = quote(f"/{ACCOUNT}/{CONTAINER}{blob}")
        headers = {"x-ms-date": formatdate(usegmt=True), "x-ms-version": "2023-11-03"}
        # Eleven standard headers are signed too, and these requests have none of them.
        signed = [
            method + "\n" * 11,
            *map(":".join, sorted(headers.items())),
            f"/{ACCOUNT}{path}",
            *map(":".join, sorted(query.items())),
        ]
        digest = hmac.digest(base64.b64decode(self.key), "\n".join(signed).encode(), "sha256")
        headers["Authorization"] = f"SharedKey {ACCOUNT}:{base64.b64encode(digest).decode()}"
        url = f"http://127.0.0.1:{self.port}{path}?{urlencode(query)}"
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        request = urllib.request.Request(url, headers=headers, method=method)
        with direct.open(request, timeout=START_SECONDS) as reply:
            return bytes(reply.read())


@contextmanager
def start(tools: Path) -> Iterator[Azurite]:
    """It has one empty container, and keeps it in memory."""
    store = Azurite(process.free_port())
    command: process.Command = [
        tools / "azurite/node_modules/.bin/azurite-blob",
        *("--blobHost", "127.0.0.1", "--blobPort", store.port),
        *("--disableTelemetry", "--skipApiVersionCheck", "--inMemoryPersistence", "--silent"),
    ]
    with process.start(command, {"AZURITE_ACCOUNTS": f"{ACCOUNT}:{store.key}"}) as server:
        deadline = time.monotonic() + START_SECONDS
        while True:
            try:
                store.request("PUT", "", {"restype": "container"})
                break
            except OSError as error:
                if server.child.poll() is not None or time.monotonic() > deadline:
                    raise server.failure("did not become ready") from error
                time.sleep(0.1)
        yield store
