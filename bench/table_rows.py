"""Loads and copies of tables, beside ADBC and the servers' own bulk statements."""

import os
import shlex
from collections.abc import Callable, Iterator
from pathlib import Path
from urllib.parse import urlsplit

from dataset_rows import orders
from inputs import files
from pipeline_rows import PAYMENTS, count_of, made
from python_rows import interpreter
from server_rows import orders_table
from timing import PEERS, Command, Json, Result, Session, call, require_equal, shell, within

ORDERS = "id bigint, email text, state text, total int, placed timestamp, note text"
MEASURES = "SELECT n AS id, {cells} FROM range({rows}) numbers(n)"
EVENTS = """CREATE TABLE IF NOT EXISTS events AS SELECT n::bigint AS id, md5(n::text)::uuid AS session,
    timestamptz '2026-01-01 00:00+00' + n * interval '1.5 second' AS seen, ARRAY['t' || n % 7, 't' || n % 11] AS tags,
    jsonb_build_object('page', '/p/' || n % 1000, 'ms', n % 977) AS detail FROM generate_series(1, {rows}) n"""


class Tables:
    """A database in which each work fills the table `copied`. `digest` is a query over that table."""

    def __init__(self, session: Session, url: str, sql: Callable[[str], str], digest: str) -> None:
        self.session = session
        self.url = url
        self.sql = sql
        self.digest = digest

    def race(self, work: str, columns: str, source: Json, peer: str, command: Command, limit: float = 1) -> Result:
        def clear() -> None:
            self.sql(f"DROP TABLE IF EXISTS copied, mapjob_ledger; CREATE TABLE copied ({columns})")
            if self.url.startswith("postgres"):
                self.sql("CHECKPOINT")

        secret = self.session.folder / "database.env"
        secret.write_text(f"uri='{self.url}'\n")
        job = [*self.session.command({"input": source, "output": table("copied")}), "--secret", f"db={secret}"]
        timings = []
        digests = []
        for contender in (job, command):
            timings.append(self.session.time(contender, clear).seconds)
            digests.append(self.sql(self.digest))
        require_equal(digests[0], digests[1], work)
        self.sql("DROP TABLE IF EXISTS copied, mapjob_ledger")
        secret.unlink()
        return Result(work, timings[0], limit, peer=peer, theirs=timings[1])


def table(name: str, **fields: object) -> Json:
    return {"database": {"secretName": "db", "table": name, **fields}}


def tables(session: Session) -> Iterator[Result]:
    url, rows = orders_table(session)
    digest = "SELECT count(*), sum(hashtext(copied::text)) FROM copied"
    database = Tables(session, url, lambda sql: call("psql", "-XAtq", url, "-c", sql), digest)

    def load(work: str, path: Path, columns: str) -> Result:
        adbc: Command = [interpreter(), PEERS / "adbc.py", path, url, "copied"]
        return database.race(
            work, columns, files(path, format="parquet"), f"ADBC on {os.cpu_count()} connections", adbc
        )

    def copy(work: str, columns: str, source: Json, query: str) -> Result:
        pipe = 'psql -X "$1" -c "COPY ($2) TO STDOUT (FORMAT binary)" | psql -X "$1" -c "COPY copied FROM STDIN (FORMAT binary)"'
        return database.race(work, columns, source, "a pipe of binary COPY", shell(pipe, url, query), within(1.2))

    count = count_of(session) // 2
    yield load(f"Parquet into PostgreSQL, {count:,} rows", orders(session, count, "parquet"), ORDERS)
    count //= 3
    cells = ", ".join(f"hash(n + {index}) % 99999 / 7 AS m{index}" for index in range(20))
    path = made(session, f"{count}-measures.parquet", MEASURES.format(cells=cells, rows=count))
    columns = ", ".join(f"m{index} float8" for index in range(20))
    yield load(f"The same, {count:,} rows of 20 floats", path, f"id bigint, {columns}")
    path = made(session, f"{count}-payments.parquet", PAYMENTS.format(rows=count))
    columns = "id bigint PRIMARY KEY, amount numeric(12, 2), day date, is_paid bool, reference text"
    yield load(f"The same, {count:,} rows with decimals and a primary key", path, columns)

    yield copy(f"PostgreSQL to PostgreSQL, {rows:,} rows", "LIKE orders", table("orders"), "TABLE orders")
    source = table("orders", where="NOT paid", columns=["id", "email", "total"])
    columns = "id bigint, email text, total numeric(10, 2)"
    yield copy(
        "The same, with `where` and `columns`", columns, source, "SELECT id, email, total FROM orders WHERE NOT paid"
    )
    database.sql(EVENTS.format(rows=count))
    database.sql("VACUUM (FREEZE, ANALYZE) events")
    yield copy(
        f"The same, {count:,} rows with uuid, an array and jsonb", "LIKE events", table("events"), "TABLE events"
    )


def mysql(session: Session) -> Iterator[Result]:
    url = os.environ["MAPJOB_TEST_MYSQL"]
    server = urlsplit(url)
    client = ["env", f"MYSQL_PWD={server.password}", "mariadb", "--no-defaults", "--batch", "--skip-column-names"]
    client += [f"--host={server.hostname}", f"--port={server.port}", f"--user={server.username}", server.path[1:]]
    digest = "SELECT count(*), sum(crc32(concat_ws(',', id, email, state, total, placed, note))) FROM copied"
    database = Tables(session, f"{url}?sslmode=disable", lambda sql: call(*client, "-e", sql), digest)
    columns = ORDERS.replace("timestamp", "datetime") + ", PRIMARY KEY (id)"
    load = shlex.join([*client, "--local-infile", "-e", "LOAD DATA LOCAL INFILE '/dev/stdin' INTO TABLE copied"])
    peer = "a pipe into LOAD DATA"
    count = count_of(session) // 6
    path = orders(session, count, "parquet")
    export = session.duckdb(f"COPY (FROM '{path}' ORDER BY id) TO '/dev/fd/3' (HEADER false, DELIMITER '\t', QUOTE '')")
    database.sql("SET GLOBAL local_infile = 1; DROP TABLE IF EXISTS bench_orders")
    try:
        from_file = shell(f'"$@" 3>&1 >/dev/null | {load}', *export)
        yield database.race(
            f"Parquet into MySQL, {count:,} rows", columns, files(path, format="parquet"), peer, from_file
        )
        database.sql(f"CREATE TABLE copied ({columns})")
        call(*from_file)
        database.sql("RENAME TABLE copied TO bench_orders; ANALYZE TABLE bench_orders")
        from_table = shell(f'"$@" | {load}', *client, "--quick", "-e", "SELECT * FROM bench_orders")
        yield database.race(
            f"MySQL to MySQL, {count:,} rows", columns, table("bench_orders"), peer, from_table, within(1.2)
        )
    finally:
        database.sql("SET GLOBAL local_infile = 0; DROP TABLE IF EXISTS bench_orders")
