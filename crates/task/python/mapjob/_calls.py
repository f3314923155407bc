"""What is known of the call of the user's function that is under way."""

from __future__ import annotations

from contextvars import ContextVar


class Call:
    def __init__(self, source: str | None = None, originals: dict[str, str] | None = None) -> None:
        self.source = source
        # The source of each local copy of a whole file.
        self.originals = originals or {}
        self.counts: list[tuple[str, str, int]] = []


class Server:
    # The process that talks to the runner. One that the user's code starts has no way to it but stderr.
    pid: int | None = None


# Calls that come one at a time share this one, and so do the threads that they start. An async call has its own.
SHARED = Call()
current = ContextVar("current", default=SHARED)
