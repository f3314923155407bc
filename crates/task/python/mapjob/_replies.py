"""Gathers results and counters, and sends them in the order of the records."""

from __future__ import annotations

import io
import struct
import sys
from collections import Counter
from collections.abc import Iterator, Mapping
from time import monotonic
from typing import Any

from mapjob._channel import Channel, Request
from mapjob._failures import BadResult, Fatal, check_blame, describe
from mapjob._health import Health
from mapjob._inferring import IS_INFERRING, outline
from mapjob._settings import Settings
from mapjob._values import MARKERS, MarkingPickler, Pickler, attached, raw_floats, without_missing

# What has been gathered is sent when it is this large or this old, so that progress shows.
FRAME_SIZE = 128 << 10
FRAME_SECONDS = 0.2
# All that one call gives may have to be taken back, so it waits in memory.
MOST_HELD = 256 << 20
# It follows the results of a record. No pickle starts with it.
END_OF_RECORD = b"\n"
LARGEST_COUNT = 2**63 - 1
# The number of its marker, the place of its column, and its length.
ATTACHMENT = struct.Struct("<BII")


class Results:
    """Results, each pickled when it is given: the function may go on to change the same dict."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.body = io.BytesIO()
        pickler = MarkingPickler if settings.feeds_python else Pickler
        self.dump = pickler(self.body, settings.output_has_types).dump

    def add(self, result: object) -> None:
        if type(result) is dict:
            self.add_row(result)
        elif type(result) is str:
            self.dump(result)
        elif isinstance(result, (list, Iterator)):
            for item in result:
                self.add(item)
                self.note_growth()
        elif isinstance(result, str):
            self.dump(str.__str__(result))
        elif isinstance(result, Mapping):
            self.add_row(dict(result))
        elif result is not None:
            kind = type(result).__name__
            raise BadResult(f"a result is None, a str, a dict, or a list or generator of those, and not {kind}")

    def add_row(self, row: dict[Any, Any]) -> None:
        if self.settings.attached:
            row = self.attach(row)
        # Where the output has types, they tell what a NaN stands for.
        self.dump(without_missing(row) if "pandas" in sys.modules and not self.settings.output_has_types else row)
        if IS_INFERRING and (marks := outline(row)):
            self.dump(marks)

    def attach(self, row: dict[Any, Any]) -> dict[Any, Any]:
        """Writes the values that need no pickle, and returns the row without them."""
        rest = row.copy()
        for name in filter(self.settings.attached.__contains__, row):
            place, has_floats = self.settings.attached[name]
            raw = raw_floats(row[name]) if has_floats else row[name]
            if type(raw) is bytes:
                self.body.write(ATTACHMENT.pack(MARKERS.index(attached) + 1, place, len(raw)))
                self.body.write(raw)
                rest[name] = attached
        return rest

    def note_growth(self) -> None:
        if self.body.tell() > MOST_HELD:
            raise Fatal("BadOutput", f"one call of the mapper gave more than {MOST_HELD >> 20}Mi of output")

    def take_back(self, start: int) -> None:
        self.body.truncate(self.body.seek(min(start, self.body.tell())))


class Replies(Results):
    def __init__(self, channel: Channel, settings: Settings, health: Health, name: str, may_stream: bool) -> None:
        """With `may_stream`, a failed call ends the attempt, so its results need not be held back."""
        super().__init__(settings)
        self.channel = channel
        self.health = health
        self.name = name
        self.may_stream = may_stream
        self.finished = 0
        self.counters: Counter[tuple[str, str]] = Counter()
        self.due = 0.0

    def note_growth(self) -> None:
        if self.may_stream:
            self.flush_if_due()
        else:
            super().note_growth()
            self.show_life()

    def show_life(self) -> None:
        if monotonic() > self.due:
            self.channel.send(b"P")
            self.due = monotonic() + FRAME_SECONDS

    def keep_counts(self, counts: list[tuple[str, str, int]]) -> None:
        # Another thread may be adding to the list.
        while counts:
            group, name, amount = counts.pop()
            self.counters[group, name] += amount

    def flush_if_due(self) -> None:
        if self.body.tell() > FRAME_SIZE or monotonic() > self.due:
            self.flush()

    def end_call(self) -> None:
        """Follows a call on a batch that has succeeded. A later call that fails takes back all that is unsent."""
        self.flush()

    def flush(self) -> None:
        if self.counters:
            if any(abs(amount) > LARGEST_COUNT for amount in self.counters.values()):
                raise Fatal("LimitExceeded", "a counter of the mapper has passed 2^63")
            self.channel.say("counters", [(*names, amount) for names, amount in self.counters.items()])
            self.counters.clear()
        if self.finished or self.body.tell():
            self.channel.send(b"P", self.finished, self.body.getvalue())
            self.take_back(0)
        self.finished = 0
        self.due = monotonic() + FRAME_SECONDS

    def blames_record(self, error: BaseException, has_company: bool = False) -> bool:
        """Judges the failure of a call on one record. If the record is not blamed, the process must be replaced."""
        check_blame(error, self.name)
        # Where a bad record fails the job, none is lost to a wrong guess.
        return self.health.blames_record(error, has_company and self.settings.allows_bad_records)

    def explain(self, error: BaseException) -> dict[str, str]:
        did = (
            "gave a result that cannot be written" if isinstance(error, BadResult) else f"raised {type(error).__name__}"
        )
        return {"error": f"{self.name} {did}", "traceback": describe(error)}

    def bad(self, why: dict[str, str]) -> None:
        """Says that the next record is bad."""
        self.flush()
        self.channel.say("bad", why)

    def end_request(self, request: Request) -> None:
        self.flush()
        for stream in (sys.__stdout__, sys.__stderr__):
            if stream and not stream.closed:
                stream.flush()
        self.channel.send(b"E", request.number)
