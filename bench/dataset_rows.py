"""The rows of typed data, beside Polars and DuckDB, and of jq's general path beside the jq program."""

import os
from collections.abc import Iterator
from pathlib import Path

import inputs
from inputs import files
from timing import PEERS, Command, Json, Peer, Result, Session, call, remove, require_equal, shell

TYPES = {
    "id": "int64",
    "email": "string",
    "state": "string",
    "total": "int32",
    "placed": "timestamp_local",
    "note": "string",
}
IN_DUCKDB = "{id: 'BIGINT', email: 'VARCHAR', state: 'VARCHAR', total: 'INTEGER', placed: 'TIMESTAMP', note: 'VARCHAR'}"
CHOOSE = "select(.total > 10000) | {id, email, total}"
RESHAPE = '{id, domain: (.email | split("@")[1]), state: (.state | ascii_upcase), size: (.note | length)}'
RESHAPED = {"id": "int64", "domain": "string", "state": "string", "size": "int32"}
# Each of these looks at the whole record.
GENERAL_FILTERS = [
    "to_entries | map(.key)",
    "with_entries(.key |= ascii_upcase)",
    "del(.note) | .total += 1",
    "map_values(tostring)",
    "[.[] | strings | length] | add",
    "[paths] | length",
    'walk(if type == "string" then ascii_downcase else . end)',
    '. + {user: (.email | sub("@.*"; ""))}',
    "[.[]] | @csv",
    "tojson | @base64",
]


def orders(session: Session, count: int, kind: str) -> Path:
    query = f"SELECT * REPLACE (placed::TIMESTAMP AS placed) FROM ({inputs.ORDERS.format(rows=count)})"
    return inputs.kept(
        session, f"{count}-typed.{kind}", lambda to: session.duckdb(f"COPY ({query}) TO '{to}' (FORMAT {kind})")
    )


def parquet(types: dict[str, str], **fields: object) -> Json:
    schema = [{"name": name, "type": kind} for name, kind in types.items()]
    return {"format": "parquet", "compression": "zstd", "schema": schema, **fields}


def datasets(session: Session) -> Iterator[Result]:
    count = session.mebibytes * 3_000_000 // 2048
    lines, cells, typed = (orders(session, count, kind) for kind in ("json", "csv", "parquet"))

    def digest(folder: Path) -> str:
        rows = f"SELECT COLUMNS(*)::VARCHAR FROM read_parquet('{folder}/**/*.parquet', hive_partitioning = true)"
        return call(*session.duckdb(f"SELECT count(*), sum(hash(one)) FROM ({rows}) one"))

    def race(title: str, work: str, source: Path, query: str, output: Json, jq: str = "") -> Iterator[Result]:
        kind = {".json": "jsonl"}.get(source.suffix, source.suffix[1:])
        job = session.job(files(source, format=kind), output, mapper={"jq": jq} if jq else None)
        layout = "PARTITION_BY state" if work == "partition" else "PER_THREAD_OUTPUT"
        peers: dict[str, Command] = {
            "Polars": [session.python, PEERS / "polars_rows.py", work, source, session.theirs],
            "DuckDB": session.duckdb(
                f"COPY ({query}) TO '{session.theirs}' (FORMAT parquet, COMPRESSION zstd, {layout})"
            ),
        }
        ours = session.time_ours(job)
        expected = digest(session.ours)
        for name, command in peers.items():
            theirs = session.time_theirs(command)
            require_equal(expected, digest(session.theirs), f"{title}, {name}")
            yield Result(f"{title}, {count:,} rows", ours.seconds, 1, peer=name, theirs=theirs.seconds)

    from_lines = f"FROM read_ndjson('{lines}', columns = {IN_DUCKDB})"
    yield from race("JSON lines to Parquet", "json", lines, from_lines, parquet(TYPES))
    query = f"FROM read_csv('{cells}', columns = {IN_DUCKDB}, header = true, auto_detect = false)"
    yield from race("CSV to typed Parquet", "csv", cells, query, parquet(TYPES))
    query = f"SELECT id, email, total FROM '{typed}' WHERE total > 10000"
    yield from race("Choosing from Parquet", "filter", typed, query, parquet({}), CHOOSE)
    query = (
        f"SELECT id, split_part(email, '@', 2) AS domain, upper(state) AS state, length(note)::INT AS size {from_lines}"
    )
    yield from race("Reshaping JSON lines", "reshape", lines, query, parquet(RESHAPED), RESHAPE)
    yield from race("A partitioned write", "partition", typed, f"FROM '{typed}'", parquet({}, partitionBy=["state"]))


def partitions(session: Session) -> Iterator[Result]:
    source = files(orders(session, session.mebibytes * 3_000_000 // 2048, "json"), format="jsonl", splitSize="1Ti")
    for name, output in (("Parquet", parquet({**TYPES, "key": "int32"})), ("JSON lines", {})):
        job = session.job(source, {**output, "partitionBy": ["key"]}, mapper={"jq": ".key = .id % 3000"})
        peak = session.once(job, lambda: remove(session.ours)).mebibytes
        require_equal(len(list(session.ours.glob("key=*/part-*"))), 3000, "the partitions")
        yield Result(f"One split into 3,000 partitions of {name}", peak, 256, unit="MiB")


def filters(session: Session) -> Iterator[Result]:
    lines = orders(session, session.mebibytes * 100, "json")
    one_core = ["taskset", "--cpu-list", str(min(os.sched_getaffinity(0)))]
    for text in GENERAL_FILTERS:
        job = [*one_core, *session.job(files(lines), mapper={"jq": text})]
        program = [*one_core, *shell('jq -c "$1" "$2" >"$3"', text, lines, session.theirs)]
        yield from session.race(text, job, [Peer("jq on one core", program, 2)])
