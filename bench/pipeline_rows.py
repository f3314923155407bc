"""Work on typed rows from end to end: filters into Parquet, loads and copies of tables, and functions over bytes."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import inputs
from dataset_rows import orders, parquet
from inputs import files
from python_rows import FRAMES, alone, imported, interpreter
from server_rows import orders_table
from timing import PEERS, Command, Json, Result, Session, call, remove, require_equal, shell, within

# One to five items in each order.
BASKETS = """SELECT n AS id, {{name: 'user' || hash(n) % 100000, country: ['de', 'fr', 'us'][(n % 3 + 1)::INT]}} AS customer,
    [{{sku: 'A-' || hash(n + i) % 5000, count: (hash(n * i) % 9 + 1)::INT, price: (hash(n + 7 * i) % 9999) / 100}}
        FOR i IN range(1, n % 5 + 2)] AS items
    FROM range({rows}) numbers(n)"""
BASKET_TYPES = """{id: 'BIGINT', customer: 'STRUCT(name VARCHAR, country VARCHAR)',
    items: 'STRUCT(sku VARCHAR, count INTEGER, price DOUBLE)[]'}"""


@dataclass(frozen=True)
class Filter:
    """One work in jq and in DuckDB's SQL over `rows`. peers/polars_rows.py has it under its `name`."""

    name: str
    title: str
    source: str
    jq: str
    sql: str
    types: dict[str, str]


FILTERS = [
    Filter(
        "computed",
        "Computed columns",
        "orders",
        '{id, gross: (.total * 1.19), tier: (if .total > 15000 then "gold" elif .total > 5000 then "silver" else "plain" '
        'end), is_paid: (.state == "paid"), placed}',
        "SELECT id, total * 1.19::DOUBLE AS gross, CASE WHEN total > 15000 THEN 'gold' WHEN total > 5000 THEN 'silver' "
        "ELSE 'plain' END AS tier, state = 'paid' AS is_paid, placed FROM rows",
        {"id": "int64", "gross": "float64", "tier": "string", "is_paid": "bool", "placed": "timestamp_local"},
    ),
    Filter(
        "half",
        "Half the rows and two columns",
        "orders",
        "select(.id % 2 == 0) | {id, total}",
        "SELECT id, total FROM rows WHERE id % 2 = 0",
        {},
    ),
    Filter(
        "items",
        "Nested JSON to a row for each item",
        "baskets",
        ".id as $id | .customer.country as $country | .items[] | {id: $id, country: $country, sku, sum: (.count * .price)}",
        "SELECT id, country, item.sku, item.count * item.price AS sum "
        "FROM (SELECT id, customer.country, unnest(items) AS item FROM rows)",
        {"id": "int64", "country": "string", "sku": "string", "sum": "float64"},
    ),
]


def count_of(session: Session) -> int:
    return session.mebibytes * 6_000_000 // 2048


def made(session: Session, name: str, query: str) -> Path:
    kind = Path(name).suffix[1:]
    return inputs.kept(session, name, lambda to: session.duckdb(f"COPY ({query}) TO '{to}' (FORMAT {kind})"))


def source_of(session: Session, name: str) -> tuple[Path, str]:
    """The file, and how DuckDB reads it."""
    if name == "orders":
        path = orders(session, count_of(session), "parquet")
        return path, f"'{path}'"
    count = count_of(session) // 6
    path = made(session, f"{count}-baskets.json", BASKETS.format(rows=count))
    return path, f"read_ndjson('{path}', columns = {BASKET_TYPES})"


def race(session: Session, work: str, job: Command, peers: dict[str, Command]) -> Iterator[Result]:
    """All write Parquet."""

    def digest(folder: Path) -> str:
        rows = f"SELECT COLUMNS(*)::VARCHAR FROM '{folder}/*.parquet'"
        return call(*session.duckdb(f"SELECT count(*), sum(hash(one)) FROM ({rows}) one"))

    ours = session.time_ours(job)
    expected = digest(session.ours)
    for name, command in peers.items():
        theirs = session.time_theirs(command)
        require_equal(expected, digest(session.theirs), f"{work}, {name}")
        yield Result(work, ours.seconds, 1, peer=name, theirs=theirs.seconds)


def typed(session: Session) -> Iterator[Result]:
    for work in FILTERS:
        path, rows = source_of(session, work.source)
        source = files(path, format="jsonl" if path.suffix == ".json" else "parquet")
        query = f"WITH rows AS (FROM {rows}) {work.sql}"
        peers: dict[str, Command] = {
            "Polars": [session.python, PEERS / "polars_rows.py", work.name, path, session.theirs],
            "DuckDB": session.duckdb(
                f"COPY ({query}) TO '{session.theirs}' (FORMAT parquet, COMPRESSION zstd, PER_THREAD_OUTPUT)"
            ),
        }
        yield from race(session, work.title, session.job(source, parquet(work.types), mapper={"jq": work.jq}), peers)


class Tables:
    """A database with the table `orders`. Each work fills the table `copy`."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self.url, self.rows = orders_table(session)
        self.secret = session.folder / "database.env"
        self.secret.write_text(f"uri='{self.url}'\n")

    def sql(self, *statements: str) -> str:
        return call("psql", "-XAtq", self.url, *(f"--command={statement}" for statement in statements))

    def job(self, source: Json, **fields: object) -> Command:
        output = {"database": {"secretName": "db", "table": "copy"}}
        return [*self.session.command({"input": source, "output": output, **fields}), "--secret", f"db={self.secret}"]

    def race(self, work: str, columns: str, job: Command, peer: str, command: Command, limit: float) -> Result:
        def clear() -> None:
            self.sql("DROP TABLE IF EXISTS copy, mapjob_ledger", f"CREATE TABLE copy ({columns})", "CHECKPOINT")

        timings, digests = [], []
        for contender in (job, command):
            timings.append(self.session.time(contender, clear).seconds)
            digests.append(self.sql("SELECT count(*), sum(hashtext(copy::text)) FROM copy"))
        require_equal(digests[0], digests[1], work)
        self.sql("DROP TABLE IF EXISTS copy, mapjob_ledger")
        return Result(work, timings[0], limit, peer=peer, theirs=timings[1])

    def load(self, work: str, path: Path, columns: str) -> Result:
        adbc: Command = [interpreter(), PEERS / "adbc.py", path, self.url, "copy"]
        peer = f"ADBC on {os.cpu_count()} connections"
        return self.race(work, columns, self.job(files(path, format="parquet")), peer, adbc, 1)

    def copy(self, work: str, columns: str, query: str, make: Callable[[], Command]) -> Result:
        script = 'psql -X "$1" -c "COPY ($2) TO STDOUT (FORMAT binary)" | psql -X "$1" -c "COPY copy FROM STDIN (FORMAT binary)"'
        return self.race(work, columns, make(), "a pipe of binary COPY", shell(script, self.url, query), within(1.2))


def tables(session: Session) -> Iterator[Result]:
    database = Tables(session)
    count = count_of(session) // 2
    columns = "id bigint, email text, state text, total int, placed timestamp, note text"
    yield database.load(f"Parquet into PostgreSQL, {count:,} rows", orders(session, count, "parquet"), columns)
    whole = partial(database.job, {"database": {"secretName": "db", "table": "orders"}})
    yield database.copy(f"PostgreSQL to PostgreSQL, {database.rows:,} rows", "LIKE orders", "TABLE orders", whole)
    database.secret.unlink()


def binaries(session: Session) -> Iterator[Result]:
    program = interpreter()

    def function(title: str, name: str, size: int, types: dict[str, str]) -> Iterator[Result]:
        count = (session.mebibytes << 18) // size
        path = inputs.kept(
            session, f"{count}-{size}.parquet", lambda to: [program, FRAMES, "blobs", str(count), str(size), to]
        )
        job = session.job(files(path, format="parquet"), parquet(types), mapper=imported(f"{name} as map"))
        daft = alone(program, FRAMES, f"daft-{name}", path, session.theirs)
        yield from race(session, f"{title}, {count:,} values", job, {"Daft": daft})
        remove(path)

    yield from function("A checksum of 50 KB", "checksum", 50_000, {"id": "int64", "size": "int64", "sum": "int64"})
