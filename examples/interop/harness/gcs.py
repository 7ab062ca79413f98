"""A mock of Google Cloud Storage's XML API on loopback, written from Google's documentation.

It has one bucket and checks no credentials. It refuses a condition that it does not know.
A query of delta-rs holds Python's lock and would wait for ever, so read a copy of the objects.
"""

import hashlib
import itertools
import json
import re
import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit
from xml.etree import ElementTree
from xml.sax.saxutils import escape

BUCKET = "lake"
# Google's is 1,000. With this one, a small table's listing has several pages.
PAGE_ENTRIES = 3
SMALLEST_PART_BYTES = 5 << 20
GENERATION_MATCH = "x-goog-if-generation-match"

Fields = dict[str, str]


@dataclass(frozen=True)
class Reply:
    status: int
    body: bytes = b""
    headers: Fields = field(default_factory=dict)


@dataclass(frozen=True)
class Object:
    content: bytes
    generation: int
    modified: float = field(default_factory=time.time)

    @property
    def headers(self) -> Fields:
        return {
            "ETag": _etag(self.content),
            "Last-Modified": formatdate(self.modified, usegmt=True),
            "x-goog-generation": str(self.generation),
        }

    def listed_as(self, name: str) -> str:
        modified = datetime.fromtimestamp(self.modified, UTC).isoformat(timespec="milliseconds")
        return _elements(
            Key=name,
            Generation=self.generation,
            LastModified=modified.replace("+00:00", "Z"),
            ETag=_etag(self.content),
            Size=len(self.content),
        )


class Gcs:
    root = f"gs://{BUCKET}"

    def __init__(self, port: int) -> None:
        self.port = port
        self.key = secrets.token_hex(16)
        self.options = self.options_at(port)
        self._objects: dict[str, Object] = {}
        self._uploads: dict[tuple[str, str], dict[int, bytes]] = {}
        self._numbers = itertools.count(1)
        self._lock = threading.Lock()

    def options_at(self, port: int) -> Fields:
        """What a client needs, as variables. `port` may be that of a relay."""
        url = f"http://127.0.0.1:{port}"
        # Without such an account, a client would ask a metadata address for a token.
        account = {
            "private_key": self.key,
            "private_key_id": "test",
            "client_email": "test@example.invalid",
            "gcs_base_url": url,
            "disable_oauth": True,
        }
        return {"GOOGLE_BASE_URL": url, "GOOGLE_SERVICE_ACCOUNT_KEY": json.dumps(account)}

    def names(self, prefix: str) -> list[str]:
        return sorted(name for name in self._objects.copy() if name.startswith(prefix))

    def read(self, name: str) -> bytes:
        return self._objects[name].content

    def answer(self, method: str, target: str, headers: Fields, body: bytes) -> Reply:
        url = urlsplit(target)
        bucket, _, name = unquote(url.path).removeprefix("/").partition("/")
        query = dict(parse_qsl(url.query, keep_blank_values=True))
        is_multipart = bool(query.keys() & {"uploads", "uploadId"})
        special = {it for it in headers if it.startswith(("if-", "x-goog-if-", "x-goog-copy-"))}
        # A multipart upload takes no condition at Google either.
        if special - (set() if is_multipart else {GENERATION_MATCH}):
            return _error(400, "NotImplemented")
        if bucket != BUCKET:
            return _error(404, "NoSuchBucket")
        with self._lock:
            if is_multipart:
                return self._multipart(method, name, query, body)
            if name:
                return self._object(method, name, headers, body)
            if method == "GET" and query.get("list-type") == "2":
                return self._list(query)
        return _error(400, "NotImplemented")

    def _object(self, method: str, name: str, headers: Fields, body: bytes) -> Reply:
        found = self._objects.get(name)
        # Generation 0 stands for no object.
        generation = str(found.generation if found else 0)
        if headers.get(GENERATION_MATCH, generation) != generation:
            return _error(412, "PreconditionFailed")
        if method == "PUT":
            return Reply(200, headers=self._store(name, body).headers)
        if not found:
            return _error(404, "NoSuchKey")
        if method == "DELETE":
            del self._objects[name]
            return Reply(204)
        return _download(found, headers.get("range", ""))

    def _store(self, name: str, content: bytes) -> Object:
        self._objects[name] = Object(content, next(self._numbers))
        return self._objects[name]

    def _list(self, query: Fields) -> Reply:
        prefix, delimiter = query.get("prefix", ""), query.get("delimiter")
        entries = {}
        for name in self.names(prefix):
            if name <= query.get("start-after", ""):
                continue
            if delimiter and (at := name.find(delimiter, len(prefix))) >= 0:
                folder = name[: at + len(delimiter)]
                entries[folder] = f"<CommonPrefixes>{_elements(Prefix=folder)}</CommonPrefixes>"
            else:
                entries[name] = f"<Contents>{self._objects[name].listed_as(name)}</Contents>"
        last = bytes.fromhex(query.get("continuation-token", "")).decode()
        left = [name for name in entries if name > last]
        page = left[: min(PAGE_ENTRIES, int(query.get("max-keys", PAGE_ENTRIES)))]
        is_cut = len(page) < len(left)
        head = _elements(Name=BUCKET, KeyCount=len(page), IsTruncated=str(is_cut).lower())
        if is_cut:
            head += _elements(NextContinuationToken=page[-1].encode().hex())
        return Reply(200, _document("ListBucketResult", head + "".join(entries[it] for it in page)))

    def _multipart(self, method: str, name: str, query: Fields, body: bytes) -> Reply:
        if "uploads" in query:
            upload = str(next(self._numbers))
            self._uploads[name, upload] = {}
            started = _elements(Bucket=BUCKET, Key=name, UploadId=upload)
            return Reply(200, _document("InitiateMultipartUploadResult", started))
        key = name, query["uploadId"]
        if (parts := self._uploads.get(key)) is None:
            return _error(404, "NoSuchUpload")
        if method == "PUT":
            parts[int(query["partNumber"])] = body
            return Reply(200, headers={"ETag": _etag(body)})
        if method == "DELETE":
            del self._uploads[key]
            return Reply(204)
        listed = [
            (int(part.findtext("{*}PartNumber", "")), part.findtext("{*}ETag"))
            for part in ElementTree.fromstring(body)
        ]
        if listed != sorted(listed):
            return _error(400, "InvalidPartOrder")
        if any(number not in parts or etag != _etag(parts[number]) for number, etag in listed):
            return _error(400, "InvalidPart")
        contents = [parts[number] for number, _ in listed]
        if any(len(content) < SMALLEST_PART_BYTES for content in contents[:-1]):
            return _error(400, "EntityTooSmall")
        del self._uploads[key]
        headers = self._store(name, b"".join(contents)).headers
        completed = _elements(Bucket=BUCKET, Key=name, ETag=headers["ETag"])
        return Reply(200, _document("CompleteMultipartUploadResult", completed), headers)


def _download(found: Object, wanted: str) -> Reply:
    if not (bounds := re.fullmatch(r"bytes=(\d*)-(\d*)", wanted)):
        return Reply(200, found.content, found.headers)
    (first, last), size = bounds.groups(), len(found.content)
    start = int(first) if first else max(size - int(last), 0)
    end = min(int(last) + 1, size) if first and last else size
    if start >= end:
        return _error(416, "InvalidRange")
    headers = found.headers | {"Content-Range": f"bytes {start}-{end - 1}/{size}"}
    return Reply(206, found.content[start:end], headers)


def _etag(content: bytes) -> str:
    return f'"{hashlib.md5(content).hexdigest()}"'


def _elements(**values: object) -> str:
    return "".join(f"<{tag}>{escape(str(value))}</{tag}>" for tag, value in values.items())


def _document(root: str, inside: str) -> bytes:
    return f"<?xml version='1.0' encoding='UTF-8'?><{root}>{inside}</{root}>".encode()


def _error(status: int, code: str) -> Reply:
    return Reply(status, _document("Error", _elements(Code=code, Message="The mock refuses it.")))


@contextmanager
def start() -> Iterator[Gcs]:
    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def respond(self) -> None:
            headers = {name.lower(): value for name, value in self.headers.items()}
            if self.command in ("PUT", "POST") and "content-length" not in headers:
                reply = _error(411, "MissingContentLength")
            else:
                body = self.rfile.read(int(headers.get("content-length", 0)))
                reply = store.answer(self.command, self.path, headers, body)
            self.send_response_only(reply.status)
            for name, value in (reply.headers | {"Content-Length": str(len(reply.body))}).items():
                self.send_header(name, value)
            self.end_headers()
            if self.command != "HEAD":
                self.wfile.write(reply.body)

        do_DELETE = do_GET = do_HEAD = do_POST = do_PUT = respond

    class Server(ThreadingHTTPServer):
        # A client opens many connections at once, and the default is 5.
        request_queue_size = 128

    with Server(("127.0.0.1", 0), Handler) as server:
        store = Gcs(server.server_port)
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield store
        finally:
            server.shutdown()
