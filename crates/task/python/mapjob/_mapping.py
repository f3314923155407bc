"""Calls `map` and `map_batch`. An exception costs one record."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Mapping
from itertools import islice
from operator import length_hint
from time import monotonic
from typing import Any, NamedTuple

from mapjob._calls import SHARED
from mapjob._channel import Request
from mapjob._failures import BadResult, Fatal, check_blame, describe
from mapjob._inferring import IS_INFERRING
from mapjob._replies import END_OF_RECORD, FRAME_SIZE, Replies
from mapjob._succession import InDoubt

Function = Callable[[Any], Any]


def map_each(function: Function, request: Request, replies: Replies) -> None:
    tell = replies.body.tell
    dump = replies.add_row if IS_INFERRING else replies.dump
    counts = SHARED.counts
    health = replies.health
    is_watched = bool(health.suspects or health.on_trial)
    modules = sys.modules
    marks_records = replies.settings.marks_records
    records = iter(request.records[request.start :])
    end = 0
    for SHARED.source, length in request.sources:
        end += length
        for record in islice(records, max(0, min(length, end - request.start))):
            start = tell()
            try:
                result = function(record)
                if type(result) is dict and "pandas" not in modules:
                    dump(result)
                elif result is not None:
                    replies.add(result)
            except Exception as error:
                counts.clear()
                replies.take_back(start)
                if not replies.blames_record(error):
                    request.start = len(request.records) - length_hint(records) - 1
                    raise InDoubt([request]) from None
                replies.bad(replies.explain(error))
                is_watched = True
            else:
                replies.finished += 1
                if marks_records:
                    replies.body.write(END_OF_RECORD)
                if counts or is_watched:
                    replies.keep_counts(counts)
                    health.note_success()
                    is_watched = bool(health.suspects)
                if start > FRAME_SIZE or monotonic() > replies.due:
                    replies.flush()


def map_batch(function: Function, request: Request, replies: Replies) -> None:
    length = len(request.records)

    def call(start: int, end: int) -> None:
        results = function(request.records if end - start == length else request.anew(start, end))
        # These can be iterated too, and would give their characters, their keys or the names of their columns.
        is_columns = isinstance(results, Mapping) or hasattr(results, "columns")
        if is_columns or isinstance(results, (str, bytes)) or not isinstance(results, Iterable):
            raise BadResult(f"map_batch returns an iterable of results, such as a list, not {type(results).__name__}")
        replies.add(iter(results))
        replies.finished += end - start

    narrow(call, request.start, length, request, replies)


def narrow(call: Callable[[int, int], None], start: int, end: int, request: Request, replies: Replies) -> None:
    """Maps a range of the request's records. If that fails, it halves what has failed until a record fails alone.

    It goes on with as many records as lay before that one, and doubles them after each good call. So the work for a
    bad record follows the distance between bad records, and not the size of a batch.
    """
    size = end - start
    after_bad = start
    failed: Failed | None = None
    while True:
        if start < request.alone_until:
            # A failed batch may break the process again, and would then have to be halved with a new one each time.
            size = 1
        elif failed:
            size = (failed.end - start + 1) // 2
        stop = min(end, start + size)
        error = attempt(call, start, stop, replies)
        if error is not None:
            if stop == start:
                raise Fatal("MapperFailed", f"{replies.name} failed on a batch of no rows\n{describe(error)}")
            if stop > start + 1:
                replies.health.note_failure(error)
                failed = Failed(stop, stop - start, describe(error))
                # The frames of the failed call may hold much, such as tensors on a GPU.
                del error
                replies.show_life()
                continue
            if not replies.blames_record(error):
                request.start = start
                request.alone_until = end
                raise InDoubt([request])
            replies.bad(replies.explain(error))
            failed = None
            request.alone_until = 0
            size = max(1, start - after_bad)
            after_bad = stop
        elif failed and stop == failed.end:
            # The function may keep state that the failed call has changed, so what the parts gave cannot be trusted.
            how = f"failed on {failed.length} records but on no part of them, so no record is to blame"
            raise Fatal("MapperFailed", f"{replies.name} {how}\n{failed.traceback}")
        else:
            size *= 2
        start = stop
        if start == end:
            return


class Failed(NamedTuple):
    """The smallest range that has failed, and in which no bad record has been found yet."""

    end: int
    length: int
    traceback: str


def attempt(call: Callable[[int, int], None], start: int, end: int, replies: Replies) -> Exception | None:
    """Keeps all that a call gives, or none of it."""
    try:
        call(start, end)
    except Exception as error:
        SHARED.counts.clear()
        replies.take_back(0)
        check_blame(error, replies.name)
        return error
    replies.health.note_success()
    replies.keep_counts(SHARED.counts)
    replies.end_call()
    return None
