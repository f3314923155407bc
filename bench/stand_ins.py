"""Stand-ins for what one machine cannot have: nodes for 500 pods at once, and a bucket of a million objects."""

import base64
import json
import os
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Self
from urllib.parse import parse_qs, urlsplit

from cluster_clients import S3, Json, Kubernetes

# No scheduler has this name, so its pods stay Pending until the stand-in ends them.
SCHEDULER = "stand-in"


class Kubelet:
    """Writes each new pod's receipts, with no part files, and marks the pod Succeeded."""

    def __init__(self, namespace: str) -> None:
        self.api, self.s3 = Kubernetes(), S3()
        self.path = f"/api/v1/namespaces/{namespace}/pods"
        self.seen: set[str] = set()
        self.stopped = False

    @property
    def pods(self) -> int:
        return len(self.seen)

    def __enter__(self) -> Self:
        version = self.api.call("GET", f"{self.path}?limit=1")["metadata"]["resourceVersion"]
        threading.Thread(target=self.serve, args=[version], daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stopped = True

    def serve(self, version: str) -> None:
        workers = ThreadPoolExecutor(8)
        for event in self.api.watch(self.path, version, "fieldSelector=status.phase=Pending"):
            if self.stopped:
                return
            pod = event["object"]
            if event["type"] == "ADDED" and pod["metadata"]["uid"] not in self.seen:
                self.seen.add(pod["metadata"]["uid"])
                workers.submit(self.complete, pod)

    def complete(self, pod: Json) -> None:
        orders = json.loads(base64.b64decode(pod["spec"]["containers"][0]["env"][0]["value"]))
        work, folder = orders["work"]["map"], orders["spec"]["output"]["files"]["path"].removeprefix("s3://")
        try:
            for attempt in work["attempts"]:
                slot = {
                    "version": 1,
                    "record": {"receipt": {**attempt, "counters": {"inputRecords": 1}, "mapper": "1"}},
                }
                key = f"{folder}_mapjob/runs/{work['ticket']['run']}/slots/{attempt['split']:07}-000.json"
                self.s3.call("PUT", key, json.dumps(slot).encode())
            self.api.call("PATCH", f"{self.path}/{pod['metadata']['name']}/status", {"status": {"phase": "Succeeded"}})
        except FileNotFoundError:
            pass  # The operator has seen the receipts, and deleted the pod.
        except RuntimeError:
            traceback.print_exc()
            os._exit(1)  # The job would wait for this pod for ever.


class Listing(ThreadingHTTPServer):
    """An S3 endpoint that lists `count` objects under logs/ in any bucket. Each holds `contents`, if they are given."""

    def __init__(self, count: int, host: str, contents: bytes = b"") -> None:
        self.request_queue_size = 1024
        super().__init__((host, 0), ListingHandler)
        self.count, self.contents = count, contents
        self.url = f"http://{host}:{self.server_port}"

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()


class ListingHandler(BaseHTTPRequestHandler):
    server: Listing
    disable_nagle_algorithm = True
    protocol_version = "HTTP/1.1"

    def do_HEAD(self) -> None:
        if self.path.endswith(".log"):
            self.wfile.write(self.head_of_object())
        else:
            self.send_error(404)

    def head_of_object(self) -> bytes:
        etag = int(urlsplit(self.path).path.removesuffix(".log")[-7:])
        length = len(self.server.contents)
        return f'HTTP/1.1 200 OK\r\nETag: "{etag:032x}"\r\nContent-Length: {length}\r\n\r\n'.encode()

    def do_GET(self) -> None:
        contents = self.server.contents
        if "list-type" not in self.path:
            self.wfile.write(self.head_of_object() + contents)
            return
        first = int(parse_qs(urlsplit(self.path).query).get("continuation-token", ["0"])[0])
        page = range(first, min(first + 1000, self.server.count))
        objects = "".join(
            f"<Contents><Key>logs/2026/host-{index // 1000:04}/requests-{index:07}.log</Key>"
            f"<ETag>{index:032x}</ETag><Size>{len(contents) or 1_000_000}</Size></Contents>"
            for index in page
        )
        more = page.stop < self.server.count
        token = f"<NextContinuationToken>{page.stop}</NextContinuationToken>" if more else ""
        head = f"<KeyCount>{len(page)}</KeyCount><IsTruncated>{str(more).lower()}</IsTruncated>{token}"
        body = f"<ListBucketResult>{head}{objects}</ListBucketResult>".encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        pass
