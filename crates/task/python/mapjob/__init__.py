"""What a Python mapper can ask of MapJob, and tell it."""

from __future__ import annotations

import operator
import os

from mapjob._calls import Server, current

__all__ = ["count", "input_file", "status"]


def count(group: str, name: str, n: int = 1) -> None:
    """Adds `n` to a counter of the job. What is counted for a record that turns out bad is left out."""
    if os.getpid() == Server.pid:
        current.get().counts.append((str(group), str(name), operator.index(n)))
    else:
        os.write(2, f"\nreporter:counter:{group},{name},{operator.index(n)}\n".encode(errors="replace"))


def status(text: str) -> None:
    """Sets the attempt's status text. It also shows that the mapper is alive, which holds off `progressTimeout`."""
    line = " ".join(str(text)[:200].splitlines())
    os.write(2, f"\nreporter:status:{line}\n".encode(errors="replace"))


def input_file(path: os.PathLike[str] | str | None = None) -> str:
    """The URL or path of the file that the record comes from, or the name of its table.

    A batch of whole files has many. Give it the path of one to learn where that one came from.
    """
    call = current.get()
    if path is not None:
        return call.originals[os.fspath(path)]
    if call.source is None:
        raise LookupError("input_file() needs a record in hand; for a batch of whole files, call input_file(path)")
    return call.source
