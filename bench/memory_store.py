"""A stand-in for S3 that keeps objects in memory. MinIO would take half an hour over the uploads of 100,000 parts."""

import asyncio
import bisect
import itertools
import threading
from typing import NamedTuple, Self
from urllib.parse import parse_qsl, unquote, urlsplit
from xml.sax.saxutils import escape

PAGE = 1000
TAG = "x-amz-meta-mapjob-upload"
Fields = dict[str, str]


class Stored(NamedTuple):
    body: bytes
    etag: str
    tag: str = ""


class Reply(NamedTuple):
    status: int
    body: bytes = b""
    headers: str = ""


def xml(name: str, contents: str, status: int = 200) -> Reply:
    return Reply(status, f"<{name}>{contents}</{name}>".encode())


def error(status: int, code: str) -> Reply:
    return xml("Error", f"<Code>{code}</Code>", status)


class MemoryStore:
    """It has one bucket, under any name, and checks no signature."""

    def __init__(self, host: str) -> None:
        self.objects: dict[str, Stored] = {}
        self.uploads: dict[str, tuple[str, Stored]] = {}
        self.keys: list[str] = []
        self.numbers = itertools.count()
        self.loop = asyncio.new_event_loop()
        self.server = self.loop.run_until_complete(asyncio.start_server(self.serve, host, 0, backlog=1024))
        self.url = f"http://{host}:{self.server.sockets[0].getsockname()[1]}"

    def __enter__(self) -> Self:
        threading.Thread(target=self.loop.run_forever, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.loop.call_soon_threadsafe(self.server.close)

    def put(self, key: str, body: bytes, tag: str = "") -> None:
        if key not in self.objects:
            bisect.insort(self.keys, key)
        self.objects[key] = Stored(body, f"{next(self.numbers):032x}", tag)

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            while True:
                first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().rstrip().split("\r\n")
                method, target, _ = first.split()
                headers = {name.lower(): value for name, _, value in (line.partition(": ") for line in lines)}
                body = await reader.readexactly(int(headers.get("content-length", 0)))
                url = urlsplit(target)
                key = unquote(url.path[1:].partition("/")[2])
                reply = self.answer(method, key, dict(parse_qsl(url.query, keep_blank_values=True)), headers, body)
                head = f"HTTP/1.1 {reply.status} -\r\nContent-Length: {len(reply.body)}\r\n{reply.headers}\r\n"
                writer.write(head.encode() + (b"" if method == "HEAD" else reply.body))
        except (asyncio.IncompleteReadError, ConnectionError):
            writer.close()

    def answer(self, method: str, key: str, query: Fields, headers: Fields, body: bytes) -> Reply:
        if "uploadId" in query:
            return self.go_on_uploading(method, query["uploadId"], body)
        if "uploads" in query and method == "POST":
            # As long as the ids of Amazon S3, which the operator holds.
            upload = f"{next(self.numbers):0128}"
            self.uploads[upload] = (key, Stored(b"", "", headers.get(TAG, "")))
            return xml("InitiateMultipartUploadResult", f"<UploadId>{upload}</UploadId>")
        if "uploads" in query:
            found = (
                (upload, key) for upload, (key, _) in self.uploads.items() if key.startswith(query.get("prefix", ""))
            )
            listed = (
                f"<Upload><Key>{escape(key)}</Key><UploadId>{upload}</UploadId></Upload>" for upload, key in found
            )
            return xml("ListMultipartUploadsResult", "".join(listed))
        if not key:
            return self.list(query)
        if method == "PUT":
            if "if-none-match" in headers and key in self.objects:
                return error(412, "PreconditionFailed")
            self.put(key, body)
            return Reply(200)
        if key not in self.objects:
            return error(404, "NoSuchKey")
        if method == "DELETE":
            del self.objects[key]
            del self.keys[bisect.bisect_left(self.keys, key)]
            return Reply(204)
        return self.read(self.objects[key], headers.get("range"))

    def go_on_uploading(self, method: str, upload: str, body: bytes) -> Reply:
        if upload not in self.uploads:
            return error(404, "NoSuchUpload")
        key, stored = self.uploads[upload]
        if method == "GET":
            return xml("ListPartsResult", "")
        if method == "PUT":
            self.uploads[upload] = (key, stored._replace(body=stored.body + body))
            return Reply(200, headers=f'ETag: "{0:032}"\r\n')
        del self.uploads[upload]
        if method == "DELETE":
            return Reply(204)
        self.put(key, stored.body, stored.tag)
        return xml("CompleteMultipartUploadResult", "")

    def read(self, stored: Stored, wanted: str | None) -> Reply:
        headers = f'ETag: "{stored.etag}"\r\n{TAG}: {stored.tag}\r\n'
        if wanted is None:
            return Reply(200, stored.body, headers)
        first, last = (int(bound) for bound in wanted.removeprefix("bytes=").split("-"))
        part = stored.body[first : last + 1]
        return Reply(206, part, f"{headers}Content-Range: bytes {first}-{first + len(part) - 1}/{len(stored.body)}\r\n")

    def list(self, query: Fields) -> Reply:
        prefix = query.get("prefix", "")
        start = bisect.bisect_left(self.keys, query.get("continuation-token", prefix))
        size = int(query.get("max-keys", PAGE))
        keys = [key for key in self.keys[start : start + size + 1] if key.startswith(prefix)]
        contents = "".join(
            f"<Contents><Key>{escape(key)}</Key><ETag>{self.objects[key].etag}</ETag>"
            f"<Size>{len(self.objects[key].body)}</Size></Contents>"
            for key in keys[:size]
        )
        token = "".join(f"<NextContinuationToken>{escape(key)}</NextContinuationToken>" for key in keys[size:])
        return xml("ListBucketResult", f"<IsTruncated>{str(bool(token)).lower()}</IsTruncated>{token}{contents}")
