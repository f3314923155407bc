"""Work on typed rows from end to end: filters into Parquet, and functions over bytes."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import inputs
from dataset_rows import orders, parquet
from inputs import files
from python_rows import FRAMES, alone, imported, interpreter
from timing import PEERS, Command, Result, Session, call, remove, require_equal

# One to five items in each order.
BASKETS = """SELECT n AS id, {{name: 'user' || hash(n) % 100000, country: ['de', 'fr', 'us'][(n % 3 + 1)::INT]}} AS customer,
    [{{sku: 'A-' || hash(n + i) % 5000, count: (hash(n * i) % 9 + 1)::INT, price: (hash(n + 7 * i) % 9999) / 100}}
        FOR i IN range(1, n % 5 + 2)] AS items
    FROM range({rows}) numbers(n)"""
BASKET_TYPES = """{id: 'BIGINT', customer: 'STRUCT(name VARCHAR, country VARCHAR)',
    items: 'STRUCT(sku VARCHAR, count INTEGER, price DOUBLE)[]'}"""

VISITS = """SELECT n AS id, (hash(n) % 500000)::BIGINT AS visitor,
    ['https', 'https', 'http'][(n % 3 + 1)::INT] || '://shop.example/'
        || ['item', 'item', 'cart', 'search', 'pay'][(hash(n + 2) % 5 + 1)::INT] || '/' || hash(n + 3) % 99999 AS url,
    CASE WHEN hash(n + 4) % 3 > 0 THEN 'News' || hash(n + 5) % 300 || '.Example' END AS referrer,
    CASE WHEN hash(n + 6) % 9 > 0 THEN (hash(n + 7) % 900)::INT END AS ms, (hash(n + 8) % 90000 + 1)::BIGINT AS size,
    TIMESTAMP '2026-03-01' + to_seconds(n) AS seen, hash(n + 9) % 6 = 0 AS is_bot, (hash(n + 10) % 999 + 1) / 1000 AS score
    FROM range({rows}) numbers(n)"""

PAYMENTS = """SELECT n AS id, ((hash(n) % 10000000) / 100)::DECIMAL(12, 2) AS amount, DATE '2020-01-01' + (n % 2000)::INT AS day,
    n % 3 = 0 AS is_paid, CASE WHEN n % 5 > 0 THEN 'r' || hash(n) % 9999 END AS reference FROM range({rows}) numbers(n)"""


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
        "numbers",
        "Computed numbers and flags",
        "orders",
        '{id, cents: (.total * 100 - 5), band: (.total / 1000 | floor), is_large: (.total > 10000 and .state != "returned"), '
        'owed: (if .state == "new" then .total else 0 end)}',
        "SELECT id, total * 100 - 5 AS cents, total // 1000 AS band, total > 10000 AND state <> 'returned' AS is_large, "
        "CASE WHEN state = 'new' THEN total ELSE 0 END AS owed FROM rows",
        {"id": "int64", "cents": "int32", "band": "int32", "is_large": "bool", "owed": "int32"},
    ),
    Filter(
        "labels",
        "Computed text",
        "orders",
        '{id, label: "\\(.state):\\(.total)", user: (.email | rtrimstr("@example.com")), is_long: (.note | length > 30)}',
        "SELECT id, state || ':' || total AS label, replace(email, '@example.com', '') AS user, "
        "length(note) > 30 AS is_long FROM rows",
        {"id": "int64", "label": "string", "user": "string", "is_long": "bool"},
    ),
    Filter(
        "timings",
        "Computed from columns with nulls",
        "visits",
        '{id, one_way: ((.ms // 0) / 2), kind: (if .is_bot then "bot" elif .referrer == null then "direct" '
        'else "referred" end), weight: (.score * .size)}',
        "SELECT id, coalesce(ms, 0) / 2 AS one_way, CASE WHEN is_bot THEN 'bot' WHEN referrer IS NULL THEN 'direct' "
        "ELSE 'referred' END AS kind, score * size AS weight FROM rows",
        {"id": "int64", "one_way": "float64", "kind": "string", "weight": "float64"},
    ),
    Filter(
        "addresses",
        "Computed from parts of addresses",
        "visits",
        '{id, section: (.url | split("/")[3]), is_secure: (.url | startswith("https:")), '
        'host: (.referrer // "" | ascii_downcase)}',
        "SELECT id, split_part(url, '/', 4) AS section, starts_with(url, 'https:') AS is_secure, "
        "lower(coalesce(referrer, '')) AS host FROM rows",
        {"id": "int64", "section": "string", "is_secure": "bool", "host": "string"},
    ),
    Filter(
        "dues",
        "Computed from decimals and dates",
        "payments",
        "{id, due: (if .is_paid then 0 else .amount * 3 + 4.9 end), month: .day[:7], has_reference: (.reference != null)}",
        "SELECT id, (CASE WHEN is_paid THEN 0 ELSE amount * 3 + 4.9 END)::DECIMAL(14, 2) AS due, "
        "strftime(day, '%Y-%m') AS month, reference IS NOT NULL AS has_reference FROM rows",
        {"id": "int64", "due": "decimal(14,2)", "month": "string", "has_reference": "bool"},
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
        "states",
        "Rows of two states",
        "orders",
        'select(.state == "paid" or .state == "new") | {email, placed}',
        "SELECT email, placed FROM rows WHERE state IN ('paid', 'new')",
        {},
    ),
    Filter(
        "search",
        "Rows with a text in a column",
        "orders",
        'select((.email | contains("7")) and .total + 500 < 18000) | {id, note}',
        "SELECT id, note FROM rows WHERE contains(email, '7') AND total + 500 < 18000",
        {},
    ),
    Filter(
        "slow",
        "Rows by a flag and a column with nulls",
        "visits",
        "select(.is_bot | not) | select(.ms != null and .ms >= 400) | {visitor, url}",
        "SELECT visitor, url FROM rows WHERE NOT is_bot AND ms >= 400",
        {},
    ),
    Filter(
        "checkout",
        "Rows that match a regular expression",
        "visits",
        'select(.url | test("/(cart|pay)/")) | {id, seen}',
        "SELECT id, seen FROM rows WHERE regexp_matches(url, '/(cart|pay)/')",
        {},
    ),
    Filter(
        "march",
        "Rows by a time and a float",
        "visits",
        'select(.seen < "2026-04-01" and .score >= 0.25) | {visitor, referrer, score}',
        "SELECT visitor, referrer, score FROM rows WHERE seen < '2026-04-01' AND score >= 0.25",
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
    Filter(
        "dear",
        "The same, for items above a price",
        "baskets",
        "{id, item: .items[]} | select(.item.price > 50) | {id, sku: .item.sku, price: .item.price}",
        "SELECT id, item.sku, item.price FROM (SELECT id, unnest(items) AS item FROM rows) WHERE item.price > 50",
        {"id": "int64", "sku": "string", "price": "float64"},
    ),
    Filter(
        "owned",
        "The same, each item whole with its customer",
        "baskets",
        ".customer.name as $name | .items[] | . + {name: $name}",
        "SELECT item.*, name FROM (SELECT customer.name, unnest(items) AS item FROM rows)",
        {"sku": "string", "count": "int32", "price": "float64", "name": "string"},
    ),
    Filter(
        "sevens",
        "The same, for items by the end of a text",
        "baskets",
        '.id as $id | .items[] | select(.sku | endswith("7")) | {id: $id, sku, count}',
        "SELECT id, item.sku, item.count FROM (SELECT id, unnest(items) AS item FROM rows) WHERE suffix(item.sku, '7')",
        {"id": "int64", "sku": "string", "count": "int32"},
    ),
    Filter(
        "german",
        "The same, with a label, for some customers",
        "baskets",
        'select(.customer.country == "de") | .customer.name as $name | .items[] '
        '| {name: $name, label: "\\(.count) x \\(.sku)", price}',
        "SELECT name, item.count || ' x ' || item.sku AS label, item.price "
        "FROM (SELECT customer.name, unnest(items) AS item FROM rows WHERE customer.country = 'de')",
        {"name": "string", "label": "string", "price": "float64"},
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
    if query := {"visits": VISITS, "payments": PAYMENTS}.get(name):
        path = made(session, f"{count_of(session)}-{name}.parquet", query.format(rows=count_of(session)))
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
    yield from function("A digest of 2 KB", "digest", 2_000, {"id": "int64", "digest": "binary"})
    yield from function("Every tenth byte of 500 KB", "thumbnail", 500_000, {"id": "int64", "small": "binary"})
