"""The benchmarks' inputs. Each is made once, with the same bytes every time."""

import os
from collections.abc import Callable
from pathlib import Path

from timing import PEERS, Command, Json, Session, call, shell

# Rows of about 100 bytes. One note in eight needs quotes.
ORDERS = """SELECT n AS id, 'user' || hash(n) % 100000 || '@example.com' AS email,
    ['new', 'paid', 'shipped', 'returned'][(n % 4 + 1)::INT] AS state, (hash(n + 1) % 20000)::INT AS total,
    (TIMESTAMP '2026-01-01' + to_seconds(n))::TEXT AS placed,
    CASE WHEN n % 8 = 0 THEN 'ring twice, ask for "' || n % 977 || '"' ELSE md5(n::TEXT) END AS note
    FROM range({rows}) numbers(n)"""


def files(path: Path | str, **fields: object) -> Json:
    return {"files": {"paths": [str(path)], **fields}}


def kept(session: Session, name: str, make: Callable[[Path], Command]) -> Path:
    path = session.folder / name
    if not path.exists():
        partial = path.with_name(f"partial-{name}")
        call(*make(partial))
        partial.rename(path)
    return path


def log(session: Session, share: int = 1) -> Path:
    """A web access log of the session's size, or of one share of it."""
    size = str(session.mebibytes / share)
    return kept(session, f"{size}.log", lambda to: shell('"$1" "$2" >"$3"', PEERS / "make-log", size, to))


def compressed(session: Session, share: int, program: Command, extension: str) -> Path:
    plain = log(session, share)
    return kept(session, f"{plain.name}.{extension}", lambda to: shell('"${@:3}" <"$1" >"$2"', plain, to, *program))


def pieces(session: Session, path: Path) -> list[Path]:
    """A file's lines in one file for each core, so that a peer with one thread can use the whole machine."""
    count = os.cpu_count() or 1

    def piece(number: int) -> Path:
        script = 'split --number="l/$1" "$2" >"$3"'
        name = f"{path.name}-{number}-of-{count}"
        return kept(session, name, lambda to: shell(script, f"{number}/{count}", path, to))

    return [piece(number) for number in range(1, count + 1)]


def order_count(session: Session, share: int) -> int:
    return session.mebibytes * 10_000 // share


def orders(session: Session, share: int, kind: str, array: bool = False) -> Path:
    rows = order_count(session, share)
    query, options = ORDERS.format(rows=rows), f"FORMAT {kind}{', ARRAY true' if array else ''}"
    name = f"{rows}{'-array' if array else ''}.{kind}"
    return kept(session, name, lambda to: session.duckdb(f"COPY ({query}) TO '{to}' ({options})"))
