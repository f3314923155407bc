"""Calls an async `map` for many records at once, and keeps their order."""

from __future__ import annotations

import asyncio
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from typing import Any, NamedTuple

from mapjob._calls import SHARED, Call, current
from mapjob._channel import Request
from mapjob._replies import END_OF_RECORD, Replies, Results
from mapjob._succession import InDoubt

# In Python 3.9, a lock that the user's module makes as it loads belongs to the loop that this gives.
LOOP = asyncio.get_event_loop() if sys.hexversion < 0x030A0000 else asyncio.new_event_loop()
asyncio.set_event_loop(LOOP)
UNDER_WAY: set[Call] = set()


def finish(work: Awaitable[object]) -> None:
    LOOP.run_until_complete(work)


class Outcome(NamedTuple):
    """What a call gave: its results and counts, or why its record is bad."""

    results: bytes
    counts: list[tuple[str, str, int]]
    bad: dict[str, str] | None


async def outcome(function: Callable[[Any], Any], record: object, call: Call, replies: Replies) -> Outcome | None:
    """`None` if the call failed and its record is not blamed, so that the process must be replaced."""
    current.set(call)
    results = Results(replies.settings)
    failed_before = replies.health.failed_calls
    UNDER_WAY.add(call)
    try:
        called = function(record)
        if isinstance(called, AsyncIterator):
            async for result in called:
                results.add(result)
                results.note_growth()
        else:
            results.add(await called)
    except (Exception, asyncio.CancelledError) as error:
        is_blamed = replies.blames_record(error, has_company=len(UNDER_WAY) > 1)
        return Outcome(b"", [], replies.explain(error)) if is_blamed else None
    finally:
        UNDER_WAY.remove(call)
    # A call that was under way when another failed may have been past whatever that one broke.
    if replies.health.failed_calls == failed_before:
        replies.health.note_success()
    return Outcome(results.body.getvalue(), call.counts, None)


def reply(ended: Outcome, replies: Replies) -> None:
    if ended.bad:
        replies.bad(ended.bad)
        return
    replies.body.write(ended.results)
    if replies.settings.marks_records:
        replies.body.write(END_OF_RECORD)
    replies.finished += 1
    replies.keep_counts(ended.counts)
    replies.flush_if_due()


def map_concurrently(function: Callable[[Any], Any], request: Request, replies: Replies) -> None:
    sources = request.source_of_each()
    is_in_doubt = False

    def waiting_until(end: int) -> Iterator[int]:
        return iter([index for index in range(request.start, end) if index not in request.done])

    async def work(indexes: Iterator[int]) -> None:
        nonlocal is_in_doubt
        for index in indexes:
            if is_in_doubt:
                return
            request.alone_until = max(request.alone_until, index + 1)
            if ended := await outcome(
                function, request.records[index], Call(sources[index], request.originals), replies
            ):
                request.done[index] = ended
            else:
                is_in_doubt = True
            while request.start in request.done:
                reply(request.done.pop(request.start), replies)
                request.start += 1
            replies.show_life()

    async def all_work() -> None:
        await work(waiting_until(request.alone_until))
        waiting = waiting_until(len(request.records))
        await asyncio.gather(*(work(waiting) for _ in range(min(replies.settings.concurrency, len(request.records)))))

    finish(all_work())
    replies.keep_counts(SHARED.counts)
    if is_in_doubt:
        raise InDoubt([request])


def serve_concurrently(
    function: Callable[[Any], Any], handed_on: list[Request], receive: Callable[[], Request | None], replies: Replies
) -> None:
    """Starts a call for each request as it comes, and answers each as it ends. The runner restores the order."""
    ended: asyncio.Future[None] = LOOP.create_future()
    # The loop keeps no task alive by itself.
    running: set[asyncio.Task[None]] = set()
    in_doubt: list[Request] = []
    pipe = replies.channel.requests.fileno()

    async def answer(request: Request) -> None:
        call = Call(request.sources[0][0], request.originals)
        if called := await outcome(function, request.records[0], call, replies):
            reply(called, replies)
            replies.keep_counts(SHARED.counts)
            replies.end_request(request)
        else:
            in_doubt.append(request)
            LOOP.remove_reader(pipe)

    def forget(task: asyncio.Task[None]) -> None:
        running.discard(task)
        if failure := task.exception():
            end(failure)
        elif in_doubt and not running:
            end(InDoubt(in_doubt))

    def end(failure: BaseException | None) -> None:
        LOOP.remove_reader(pipe)
        if ended.done():
            return
        if failure:
            ended.set_exception(failure)
        else:
            ended.set_result(None)

    def start(request: Request | None) -> None:
        if request is None:
            return end(None)
        task = LOOP.create_task(answer(request))
        running.add(task)
        task.add_done_callback(forget)

    def start_next() -> None:
        try:
            start(receive())
        except Exception as error:
            end(error)

    # Alone, the call that breaks the process is also the first to fail.
    for place, request in enumerate(handed_on):
        finish(answer(request))
        if in_doubt:
            raise InDoubt(handed_on[place:])
    LOOP.add_reader(pipe, start_next)
    finish(ended)
