"""The frames that pass between this process and the runner. `frame.rs` is the other end."""

from __future__ import annotations

import json
import marshal
import os
import pathlib
import struct
import sys
from collections.abc import Iterable
from typing import Any

from mapjob._values import parse_exactly

GREETING = b"\0mapjob\0"
# The kind, a count, and the length of the body. The count is of the records that are finished with the frame, or is
# the number of the request that the frame starts or ends.
HEADER = struct.Struct("<cIQ")
# In place of the rows' type, it says that each value which needs one has its own.
MARKED = "marked"


class Request:
    """Records for the user's function, as values or as typed rows."""

    def __init__(self, number: int, values: bytearray, rows: bytearray | None, are_paths: bool) -> None:
        self.number = number
        self.values = values
        self.rows = rows
        self.are_paths = are_paths
        # For a process that replaces this one: the first record with no outcome, and the end of those that have failed
        # together, which it calls one at a time.
        self.start = 0
        self.alone_until = 0
        # The results and counts of later records, whose async calls have ended.
        self.done: dict[int, Any] = {}
        self.load()

    def load(self) -> None:
        records, sources, unparsed, self.row_type = marshal.loads(self.values)
        # Each source in turn, with its number of records.
        self.sources: list[tuple[str, int]] = sources
        self.unparsed = set(unparsed)
        self.originals = dict(zip(records, self.source_of_each())) if self.are_paths else {}
        self.records = self.finish(records, self.unparsed)
        self.copies: list[bytes] = []

    def anew(self, start: int, end: int) -> list[Any]:
        """Some records, free of any change that a call has made to them."""
        self.copies = self.copies or [marshal.dumps(record) for record in marshal.loads(self.values)[0]]
        unparsed = [index - start for index in self.unparsed.intersection(range(start, end))]
        return self.finish([marshal.loads(copy) for copy in self.copies[start:end]], unparsed)

    def finish(self, records: list[Any], unparsed: Iterable[int]) -> list[Any]:
        """Makes the values that `marshal` has no form for."""
        if self.row_type == MARKED:
            from mapjob._typed import parse_marked

            for index in unparsed:
                records[index] = parse_marked(records[index])
            return records
        for index in unparsed:
            records[index] = parse_exactly(records[index])
        if self.are_paths:
            return [pathlib.Path(record) for record in records]
        if self.row_type:
            from mapjob._typed import row_converter

            if convert := row_converter(self.row_type):
                return [convert(record) for record in records]
        return records

    def source_of_each(self) -> list[str]:
        return [source for source, length in self.sources for _ in range(length)]

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "records": [], "copies": []}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self.load()


class Channel:
    """Keeps stdin and stdout to itself. What the user's code or a library prints goes to stderr, and so to the log."""

    def __init__(self, has_greeted: bool) -> None:
        # With no buffer, what has not been received stays in the pipe, for a process that replaces this one.
        self.requests = os.fdopen(os.dup(0), "rb", buffering=0)
        self.replies = os.fdopen(os.dup(1), "wb")
        with open(os.devnull, "rb") as nothing:
            os.dup2(nothing.fileno(), 0)
        os.dup2(2, 1)
        for stream in (sys.stdout, sys.stderr):
            stream.reconfigure(line_buffering=True, errors="backslashreplace")  # type: ignore[union-attr]
        if not has_greeted:
            self.replies.write(GREETING)
            self.replies.flush()

    def give_back(self) -> None:
        """Makes the pipes stdin and stdout again."""
        os.dup2(self.requests.fileno(), 0)
        os.dup2(self.replies.fileno(), 1)

    def receive(self, are_paths: bool) -> Request | None:
        """The next request, or `None` when there will be no more."""
        rows = None
        try:
            while True:
                kind, number, length = HEADER.unpack(self.read(HEADER.size))
                body = self.read(length)
                if kind == b"V":
                    break
                rows = body
        except EOFError:
            return None
        return Request(number, body, rows, are_paths)

    def read(self, length: int) -> bytearray:
        data = bytearray(length)
        rest = memoryview(data)
        while rest:
            if not (count := self.requests.readinto(rest)):
                raise EOFError
            rest = rest[count:]
        return data

    def send(self, kind: bytes, finished: int = 0, body: bytes | memoryview = b"") -> None:
        self.replies.write(HEADER.pack(kind, finished, len(body)))
        self.replies.write(body)
        self.replies.flush()

    def say(self, subject: str, details: object) -> None:
        self.send(b"J", 0, json.dumps({subject: details}, ensure_ascii=False).encode(errors="replace"))
