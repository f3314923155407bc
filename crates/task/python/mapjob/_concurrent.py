"""Calls an async `map` for many records at once, and keeps their order."""

from __future__ import annotations

import asyncio
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

from mapjob._calls import SHARED, Call, current
from mapjob._channel import Request
from mapjob._replies import Replies, Results

# In Python 3.9, a lock that the user's module makes as it loads belongs to the loop that this gives.
LOOP = asyncio.get_event_loop() if sys.hexversion < 0x030A0000 else asyncio.new_event_loop()
asyncio.set_event_loop(LOOP)


def finish(work: Awaitable[object]) -> None:
    LOOP.run_until_complete(work)


def map_concurrently(function: Callable[[Any], Any], request: Request, replies: Replies, concurrency: int) -> None:
    waiting = enumerate(zip(request.records, request.source_of_each()))
    done: dict[int, tuple[Call, bytes | BaseException]] = {}
    sent = 0

    async def outcome(record: object) -> bytes | BaseException:
        results = Results()
        try:
            called = function(record)
            if isinstance(called, AsyncIterator):
                async for result in called:
                    results.add(result)
                    results.note_growth()
            else:
                results.add(await called)
        except (Exception, asyncio.CancelledError) as error:
            return error
        return results.body.getvalue()

    async def work() -> None:
        nonlocal sent
        for index, (record, source) in waiting:
            call = Call(source, request.originals)
            current.set(call)
            done[index] = call, await outcome(record)
            while sent in done:
                call, result = done.pop(sent)
                sent += 1
                if isinstance(result, BaseException):
                    replies.bad(result)
                    continue
                replies.body.write(result)
                replies.finished += 1
                replies.keep_counts(call.counts)
                replies.flush_if_due()
            replies.show_life()

    async def all_work() -> None:
        await asyncio.gather(*(work() for _ in range(min(concurrency, len(request.records)))))

    finish(all_work())
    replies.keep_counts(SHARED.counts)
