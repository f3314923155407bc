"""What `publish: AtEnd` costs, and for how long readers then see neither output."""

import json
import math
import statistics
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import inputs
from inputs import files
from local_rows import size_of
from server_rows import BUCKET, has, orders_table, rclone, stored_log
from timing import Command, Json, Result, Session, call, checksum, require_equal, within

OUT = f"{BUCKET}/rebuilt/"
PARTS = 1000
# MinIO's time in the kernel varies twofold from run to run, which a median of three cannot even out.
ROUNDS_PER_REPEAT = 3


def take_turns(session: Session, jobs: dict[str, Callable[[], Command]], check: Callable[[], object]) -> list[float]:
    """The median seconds of each job. All leave an output for which `check` gives the same."""
    seconds: dict[str, list[float]] = {name: [] for name in jobs}
    outputs = []
    for _ in range(session.repeat * ROUNDS_PER_REPEAT):
        for name, job in jobs.items():
            seconds[name].append(session.once(job(), lambda: None).seconds)
            outputs.append(check())
            require_equal(outputs[-1], outputs[0], name)
    return [statistics.median(times) for times in seconds.values()]


def rebuild(session: Session, source: Json, target: Json, publish: str = "AtEnd") -> Command:
    return session.command({"input": source, "output": {"files": target, "ifExists": "Replace", "publish": publish}})


def cost(session: Session, work: str, source: Json, target: Json, check: Callable[[], object]) -> Result:
    call(*rebuild(session, source, target))
    jobs = {
        "AtEnd": lambda: rebuild(session, source, target),
        "EachSplit": lambda: rebuild(session, source, target, "EachSplit"),
    }
    at_end, each_split = take_turns(session, jobs, check)
    return Result(work, at_end, within(1.1), peer="publish: EachSplit", theirs=each_split)


def window(job: Command) -> float:
    """The seconds for which a reader that polls finds no `_SUCCESS`."""
    last_seen, longest = time.monotonic(), 0.0
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(call, *job)
        is_last = False
        while not is_last:
            time.sleep(0.02)
            is_last = running.done()
            if has(f"{OUT}_SUCCESS"):
                longest = max(longest, time.monotonic() - last_seen)
                last_seen = time.monotonic()
        running.result()
    return longest


def stored_parts() -> object:
    """The name and the size of each part."""
    listing = json.loads(call(*rclone("lsjson", f":s3:{OUT}", "--include=/part-*", "--no-modtime", "--no-mimetype")))
    return sorted((part["Name"], part["Size"]) for part in listing)


def publishing(session: Session) -> Iterator[Result]:
    log, key = stored_log(session)
    work = f"Rebuild {size_of(session)} in a local folder"
    yield cost(session, work, files(log), {"path": str(session.ours)}, lambda: checksum(session.ours))
    session.clean()

    target = {"path": f"s3://{OUT}"}
    yield cost(session, f"Rebuild {size_of(session)} in MinIO", files(f"s3://{key}"), target, stored_parts)
    small = inputs.log(session, 16)
    cut = files(small, splitSize=math.ceil(small.stat().st_size / PARTS))
    yield cost(session, f"Rebuild {PARTS:,} small parts in MinIO", cut, target, stored_parts)
    call(*rebuild(session, cut, target))
    yield Result(f"No _SUCCESS while {PARTS:,} parts are replaced", window(rebuild(session, cut, target)), 5)
    renamed = rebuild(session, cut, {**target, "compression": "zstd"})
    yield Result("The same, with parts of other names", window(renamed), 5)
    call(*rclone("delete", f":s3:{OUT}"))


def loads(session: Session) -> Iterator[Result]:
    """A table's cost has no target of its own, so it is held to twice that of loading split by split."""
    url, rows = orders_table(session)
    rows //= 5
    secret = session.folder / "database.env"
    secret.write_text(f"uri='{url}'\n")

    def sql(*statements: str) -> str:
        return call("psql", "-XAt", url, *(f"--command={statement}" for statement in statements))

    def load(is_empty: bool, **settings: str) -> Command:
        if is_empty:
            sql("DROP TABLE IF EXISTS copy, mapjob_ledger", "CREATE TABLE copy (LIKE orders INCLUDING ALL)")
        sql("VACUUM copy", "CHECKPOINT")
        source = {"database": {"secretName": "db", "table": "orders", "where": f"id <= {rows}"}}
        output = {"database": {"secretName": "db", "table": "copy"}, **settings}
        return [*session.command({"input": source, "output": output}), "--secret", f"db={secret}"]

    jobs = {
        "EachSplit": lambda: load(True),
        "AtEnd": lambda: load(True, publish="AtEnd"),
        "Replace": lambda: load(False, ifExists="Replace"),
    }
    digest = "SELECT count(*), sum(hashtext(copy::text)) FROM copy"
    each_split, at_end, replace = take_turns(session, jobs, lambda: sql(digest))
    for work, seconds in (("Load", at_end), ("Replace", replace)):
        described = f"{work} {rows:,} rows of PostgreSQL at the end"
        yield Result(described, seconds, within(2), peer="a load with publish: EachSplit", theirs=each_split)
    sql("DROP TABLE copy, mapjob_ledger")
    secret.unlink()
