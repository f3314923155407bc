"""The rows that need the lab's MinIO or PostgreSQL, or a stand-in on loopback."""

import contextlib
import json
import os
import subprocess
import sys
import zlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlsplit

import inputs
from cluster_clients import S3
from inputs import files
from local_rows import size_of
from stand_ins import Listing
from timing import Command, Peer, Result, Session, call, checksum, into_parts, require_equal, shell, within

BENCH = Path(__file__).resolve().parent
BUCKET = "mapjob-bench"
FULL_SIZE = 2048
# As many as `mapjob run` reads the table on: four tasks a core, and five splits at full size.
CONNECTIONS = min(4 * (os.cpu_count() or 1), 5)

ORDERS = """CREATE TABLE orders AS SELECT n::bigint AS id, (n::bigint * 7919 % 100000)::int AS customer,
    'user' || n % 100000 || '@example.com' AS email, (n % 2000000 / 100.0)::numeric(10, 2) AS total, n % 3 = 0 AS paid,
    timestamp '2026-01-01' + n * interval '1 second' AS placed, md5(n::text) AS note FROM generate_series(1, {rows}) n;
    ALTER TABLE orders ADD PRIMARY KEY (id)"""


def rclone(*arguments: str | Path, endpoint: str = "") -> Command:
    """The store is `:s3:`."""
    store = ["--s3-provider=Minio", "--s3-env-auth", f"--s3-endpoint={endpoint or os.environ['AWS_ENDPOINT_URL']}"]
    tuning = ["--s3-no-check-bucket", "--s3-disable-checksum", "--ignore-checksum", "--s3-chunk-size=16M"]
    return ["env", "-u", "AWS_CA_BUNDLE", "rclone", "--config=/dev/null", *store, *tuning, *arguments]


def has(key: str) -> bool:
    try:
        S3().call("HEAD", key)
    except FileNotFoundError:
        return False
    return True


def open_bucket() -> None:
    if "AWS_ENDPOINT_URL" not in os.environ:
        sys.exit('these rows need the lab\'s MinIO: use `make bench`, or first eval "$(tests/lab/cluster env)"')
    if not has(BUCKET):
        S3().call("PUT", BUCKET)


def stored_log(session: Session) -> tuple[Path, str]:
    open_bucket()
    log = inputs.log(session)
    key = f"{BUCKET}/{log.name}"
    if not has(key):
        call(*rclone("copyto", log, f":s3:{key}"))
    return log, key


def s3(session: Session) -> Iterator[Result]:
    log, key = stored_log(session)
    out, expected = f"{BUCKET}/out/", checksum(log)

    def clear() -> None:
        session.clean()
        call(*rclone("delete", f":s3:{out}"))

    def check(who: str) -> None:
        session.clean()
        call(*rclone("copy", f":s3:{out}", session.ours, "--include=/part-*"))
        require_equal(checksum(session.ours), expected, f"MinIO to MinIO, {who}")

    ours = session.time(session.job(files(f"s3://{key}"), {"path": f"s3://{out}"}), clear)
    check("MapJob")
    work = f"MinIO to MinIO, {size_of(session)}"
    # Between two remotes, rclone reads and writes every byte as a job does. Within one, it would ask MinIO to copy.
    streamed = rclone("copyto", f":s3:{key}", f":s3,upload_concurrency=8:{out}part-0", "--disable=Copy")
    theirs = session.time([*streamed, "--no-check-dest"], clear)
    check("rclone")
    yield Result(work, ours.seconds, within(1.25), peer="rclone, store to store", theirs=theirs.seconds)
    clear()


@contextlib.contextmanager
def slow_link() -> Iterator[str]:
    command = [sys.executable, str(BENCH / "slow_link.py"), S3().host]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as proxy:
        assert proxy.stdout
        yield f"127.0.0.1:{int(proxy.stdout.readline())}"


def small_object(index: int) -> bytes:
    return f"{index:063}\n".encode() * 64


def latency(session: Session) -> Iterator[Result]:
    _, key = stored_log(session)
    count = max(200, 10_000 * session.mebibytes // FULL_SIZE)
    folder, near = f"{BUCKET}/small-{count}", S3()
    if not has(f"{folder}/_whole"):
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda index: near.call("PUT", f"{folder}/{index:06}", small_object(index)), range(count)))
        near.call("PUT", f"{folder}/_whole")

    with slow_link() as host:
        endpoint = f"http://{host}"
        job = session.job(files(f"s3://{key}", endpoint=endpoint, splitSize="1Ti"))
        download = rclone("copyto", f":s3:{key}", session.theirs, endpoint=endpoint)
        streams = Peer(
            "rclone with 16 streams", [*download, "--multi-thread-streams=16", "--multi-thread-cutoff=16M"], 0.8
        )
        get = shell('"${@:2}" >"$1"', session.theirs, *rclone("cat", f":s3:{key}", endpoint=endpoint))
        work = f"One task behind 30 ms and 80 MB/s, {size_of(session)}"
        yield from session.race(work, job, [Peer("one GET", get, 5), streams])

        ours = session.time_ours(session.job(files(f"s3://{folder}/", endpoint=endpoint)))
        expected = zlib.crc32(b"".join(map(small_object, range(count))))
        require_equal(checksum(session.ours), expected, "small objects")
        download = rclone("copy", f":s3:{folder}", session.theirs, "--exclude=_whole", endpoint=endpoint)
        eager = ["--transfers=128", "--checkers=128", "--no-check-dest", "--use-server-modtime", "--s3-no-head-object"]
        theirs = session.time_theirs([*download, *eager])
        copied = b"".join(path.read_bytes() for path in sorted(session.theirs.iterdir()))
        require_equal(zlib.crc32(copied), expected, "small objects, rclone")
        work = f"{count:,} objects of 4 KiB behind 30 ms"
        yield Result(work, ours.seconds, within(1.25), peer="rclone with 128 transfers", theirs=theirs.seconds)


def orders_table(session: Session) -> tuple[str, int]:
    """The URL of a database that has the table `orders`, and the number of its rows."""
    lab = BENCH.parent / "tests/lab/databases"
    script = '[[ -v MAPJOB_TEST_POSTGRES ]] || { "$1" up >&2 && eval "$("$1" env)"; }; echo "$MAPJOB_TEST_POSTGRES"'
    server = urlsplit(call(*shell(script, lab)).strip())
    rows = 5_000_000 * session.mebibytes // FULL_SIZE
    name = f"bench_{rows}"
    url = server._replace(path=f"/{name}", query="sslmode=disable").geturl()
    if not call("psql", "-XAt", server.geturl(), "-c", f"SELECT 1 FROM pg_database WHERE datname = '{name}'"):
        call("psql", "-X", server.geturl(), "-c", f"CREATE DATABASE {name}")
    if not call("psql", "-XAt", url, "-c", "SELECT to_regclass('orders')").strip():
        call("psql", "-X", url, "-c", ORDERS.format(rows=rows), "-c", "VACUUM (FREEZE, ANALYZE) orders")
    return url, rows


def table(session: Session) -> Iterator[Result]:
    url, rows = orders_table(session)
    secret = session.folder / "database.env"
    secret.write_text(f"uri='{url}'\n")

    def export(**fields: object) -> Command:
        source = {"database": {"secretName": "db", "table": "orders", **fields}}
        return [*session.job(source), "--secret", f"db={secret}"]

    def psql(index: int) -> Command:
        first, last = rows * index // CONNECTIONS + 1, rows * (index + 1) // CONNECTIONS
        query = f"SELECT row_to_json(orders) FROM orders WHERE id BETWEEN {first} AND {last}"
        return ["psql", "-X", url, "-c", f"COPY ({query}) TO STDOUT"]

    copies = into_parts(session.theirs, [psql(index) for index in range(CONNECTIONS)])
    spark = session.spark("table", url, str(rows), session.theirs)
    peers = [Peer(f"psql on {CONNECTIONS} connections", copies, 1), Peer("Spark JDBC", spark, 3)]
    yield from session.race(f"PostgreSQL to JSON lines, {rows:,} rows", export(), peers)
    yield Result(f"Memory, one split of {rows:,} rows", session.time_ours(export(splits=1)).mebibytes, 96, "MiB")
    secret.unlink()


def planning(session: Session) -> Iterator[Result]:
    """Time is linear if an object costs about as much in a listing ten times as long."""
    count = 1_000_000 * session.mebibytes // FULL_SIZE
    timings = []
    for objects in (count // 10, count):
        with Listing(objects, "127.0.0.1") as listing:
            source = files("s3://bench/logs/", endpoint=listing.url, region="us-east-1")
            keys = ["env", "AWS_ACCESS_KEY_ID=none", "AWS_SECRET_ACCESS_KEY=none"]
            timings.append(session.time_ours([*keys, *session.job(source, verb="plan")]))
        planned = sum(len(split["files"]) for split in json.loads(timings[-1].stdout)["splits"])
        require_equal(planned, objects, "planning")
    tenth, whole = timings
    work = f"Planning {count:,} objects (stand-in listing)"
    yield Result(f"{work}: memory", whole.mebibytes, 256, "MiB")
    yield Result(work, whole.seconds, within(1.25), peer="a tenth of them, ten times", theirs=tenth.seconds * 10)
