"""The rows that need no server: files on tmpfs in, and files on tmpfs out."""

import json
import os
import statistics
import time
from collections.abc import Iterator
from pathlib import Path

import inputs
from inputs import files
from timing import (
    PEERS,
    Command,
    Json,
    Peer,
    Result,
    Session,
    call,
    into_parts,
    lines_of,
    remove,
    require_equal,
    shell,
    within,
)

SERVER_ERROR = '" 5[0-9][0-9] '
# No literal text in this one lets a search skip ahead, so the expression has to look at every line.
LARGE_DEEP_REPLY = r"(/[a-z0-9]+){5} [^ ]+ [0-9]{3} [0-9]{5} "
JQ_FILTER = "select(.total > 10000) | {id, total}"


def size_of(session: Session, share: int = 1) -> str:
    return f"{session.mebibytes / share:g} MiB"


def lines(session: Session) -> Iterator[Result]:
    log, out = inputs.log(session), session.theirs

    def engines(where: str, *pattern: str) -> list[Peer]:
        copy = f"COPY (FROM {lines_of(log)} {where}) TO '{out}' (FORMAT csv, HEADER false, QUOTE '', DELIMITER '\x01')"
        return [
            Peer("Hadoop", [PEERS / "hadoop", "run", log, out, *pattern], 10),
            Peer("Spark", session.spark("text", log, out, *pattern), 10),
            Peer("DuckDB", session.duckdb(copy), 3),
        ]

    def on_every_core(*program: str) -> Command:
        return into_parts(out, [[*program, piece] for piece in inputs.pieces(session, log)])

    peers = [*engines(""), Peer("cat on every core", on_every_core("cat"), within(1.25))]
    yield from session.race(f"Pass-through, {size_of(session)}", session.job(files(log)), peers)

    for work, pattern in (("grep for a status", SERVER_ERROR), ("grep with no literal", LARGE_DEEP_REPLY)):
        ripgrep = Peer("ripgrep on every core", on_every_core("rg", "--no-config", pattern), within(1.25))
        peers = [*engines(f"WHERE regexp_matches(line, '{pattern}')", pattern), ripgrep]
        job = session.job(files(log), mapper={"grep": pattern})
        yield from session.race(f"{work}, {size_of(session)}", job, peers)


def command(session: Session) -> Iterator[Result]:
    log = inputs.log(session)
    pipelines = [shell('cat "$1" | cat | cat', piece) for piece in inputs.pieces(session, log)]
    pipes = Peer("three cats on every core", into_parts(session.theirs, pipelines), within(1.25))
    job = session.job(files(log), mapper={"command": ["cat"]})
    yield from session.race(f"command: [cat], {size_of(session)}", job, [pipes])


def codecs(session: Session) -> Iterator[Result]:
    """The peer is the fastest decoder that Debian has, and only counts lines. The job also filters them."""
    for codec, extension, share, decoder in (
        ("gzip", "gz", 4, "igzip"),
        ("zstd", "zst", 1, "zstd"),
        ("bzip2", "bz2", 8, "lbzip2"),
    ):
        path = inputs.compressed(session, share, [codec], extension)
        job = session.job(files(path), mapper={"grep": SERVER_ERROR})
        ours, theirs = session.take_turns(job, shell('"$1" -dc <"$2" | wc -l', decoder, path))
        require_equal(json.loads(ours.stdout)["counters"]["inputRecords"], int(theirs.stdout), codec)
        work = f"{codec} input and grep, {size_of(session, share)} of text"
        yield Result(work, ours.seconds, 1, peer=f"{decoder} -d into wc -l", theirs=theirs.seconds)


def csv(session: Session) -> Iterator[Result]:
    path = inputs.orders(session, 4, "csv")
    size = f"{path.stat().st_size / 2**20:.0f} MiB"
    rows = f"FROM read_csv('{path}', all_varchar=true, header=true)"
    duckdb = Peer("DuckDB", session.duckdb(f"COPY ({rows}) TO '{session.theirs}' (FORMAT json)"), 1)
    yield from session.race(f"CSV to JSON lines, {size}", session.job(files(path, format="csv")), [duckdb])
    for ours, theirs in (("none", "uncompressed"), ("zstd", "zstd")):
        copy = f"COPY ({rows}) TO '{session.theirs}' (FORMAT parquet, COMPRESSION {theirs})"
        job = session.job(files(path, format="csv"), {"format": "parquet", "compression": ours})
        duckdb = Peer("DuckDB", session.duckdb(copy), 1)
        yield from session.race(f"CSV to {theirs} Parquet, {size}", job, [duckdb], parquet=True)


def jq(session: Session) -> Iterator[Result]:
    path = inputs.orders(session, 10, "json")
    programs: list[Command] = [["jq", "-c", JQ_FILTER, piece] for piece in inputs.pieces(session, path)]
    program = Peer("jq on every core", into_parts(session.theirs, programs), 3)
    job = session.job(files(path), mapper={"jq": JQ_FILTER})
    yield from session.race(f"jq, {path.stat().st_size / 2**20:.0f} MiB", job, [program])


def task(session: Session) -> Iterator[Result]:
    """`mapjob run` holds the planner as well as the runner, so its figures bound a task's."""
    whole = files(inputs.log(session), splitSize="1Ti")
    yield Result(f"Memory, one split of {size_of(session)}", session.time_ours(session.job(whole)).mebibytes, 64, "MiB")

    line = session.folder / "line.txt"
    line.write_text("one\n")
    job = session.job(files(line), mapper={"command": ["sh", "-c", "read -r line && exec date +%s%N"]})
    waits = []
    for _ in range(max(session.repeat, 9)):
        remove(session.ours)
        started = time.time_ns()
        call(*job)
        waits.append((int((session.ours / "part-00000").read_text()) - started) / 1e6)
    os.unlink(line)
    yield Result("Start to a command's first record, planning included", statistics.median(waits), 50, "ms")


def readers(session: Session) -> Iterator[Result]:
    """The memory of one split in each format and codec that is read as a stream. These inputs are too large to keep."""

    def memory(work: str, path: Path, records: int, mapper: Json, **fields: object) -> Result:
        ours = session.once(session.job(files(path, splitSize="1Ti", **fields), mapper=mapper), session.clean)
        path.unlink()
        require_equal(json.loads(ours.stdout)["counters"]["inputRecords"], records, work)
        return Result(f"Memory, {work}", ours.mebibytes, 64, "MiB")

    for work, kind in (("one JSON array", "json"), ("JSON lines", "jsonl")):
        path = inputs.orders(session, 1, "json", array=kind == "json")
        work = f"{work} of {path.stat().st_size / 2**20:.0f} MiB"
        yield memory(work, path, inputs.order_count(session, 1), {"grep": '"total":19999'}, format=kind)

    call(session.python, "-m", "pip", "-q", "install", "python-snappy==0.7.3")
    # A reader's memory follows the window, so these use a quick level with the window of the program's default one.
    compressors = {
        "deflate": ["pigz", "-z", "-1"],
        "snappy": [session.python, "-m", "snappy", "-c"],
        "lz4": ["lz4"],
        "xz": ["xz", "--threads=0", "--lzma2=preset=0,dict=8MiB"],
        "br": ["brotli", "--quality=2", "--lgwin=24"],
    }
    count = int(call(*shell('wc -l <"$1"', inputs.log(session))))
    for extension, program in compressors.items():
        path = inputs.compressed(session, 1, program, extension)
        yield memory(f"{size_of(session)} of text in .{extension}", path, count, {"grep": SERVER_ERROR})
