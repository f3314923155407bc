"""Calls `map` and `map_batch`. An exception costs one record, and the process goes on."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from itertools import islice
from time import monotonic
from typing import Any

from mapjob._calls import SHARED
from mapjob._channel import Request
from mapjob._failures import BadResult, Fatal, check_blame, describe
from mapjob._replies import FRAME_SIZE, Replies

Function = Callable[[Any], Any]


def map_each(function: Function, request: Request, replies: Replies) -> None:
    tell, dump, counts = replies.body.tell, replies.dump, SHARED.counts
    records = iter(request.records)
    for SHARED.source, length in request.sources:
        for record in islice(records, length):
            start = tell()
            try:
                result = function(record)
                if type(result) is dict:
                    dump(result)
                elif result is not None:
                    replies.add(result)
            except Exception as error:
                counts.clear()
                replies.take_back(start)
                replies.bad(error)
            else:
                replies.finished += 1
                if counts:
                    replies.keep_counts(counts)
                if start > FRAME_SIZE or monotonic() > replies.due:
                    replies.flush()


def map_batch(function: Function, request: Request, replies: Replies) -> None:
    length = len(request.records)

    def call(start: int, end: int) -> None:
        results = function(request.records if end - start == length else request.load()[start:end])
        # These can be iterated too, and would give their characters, their keys or the names of their columns.
        is_columns = isinstance(results, Mapping) or hasattr(results, "columns")
        if is_columns or isinstance(results, (str, bytes)) or not isinstance(results, Iterable):
            raise BadResult(f"map_batch returns an iterable of results, such as a list, not {type(results).__name__}")
        replies.add(iter(results))
        replies.finished += end - start

    narrow(call, 0, length, replies)


def narrow(call: Callable[[int, int], None], start: int, end: int, replies: Replies) -> bool:
    """Maps a range of the request's records, and halves it until a record fails alone. Returns whether one did."""
    try:
        call(start, end)
    except Exception as error:
        failure = error
    else:
        replies.keep_counts(SHARED.counts)
        replies.end_call()
        return False
    SHARED.counts.clear()
    replies.take_back(0)
    check_blame(failure, replies.name)
    if end == start:
        raise Fatal("MapperFailed", f"{replies.name} failed on a batch of no rows\n{describe(failure)}")
    if end == start + 1:
        replies.bad(failure)
        return True
    replies.show_life()
    # The frames of the failed call may hold much, such as tensors on a GPU.
    described = describe(failure)
    del failure
    middle = (start + end) // 2
    if narrow(call, start, middle, replies) | narrow(call, middle, end, replies):
        return True
    # The function may keep state that the failed call has changed, so what the halves gave cannot be trusted.
    how = f"failed on {end - start} records but on neither half of them, so no record is to blame"
    raise Fatal("MapperFailed", f"{replies.name} {how}\n{described}")
