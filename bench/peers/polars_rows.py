"""polars_rows.py WORK IN OUT: one of the dataset benchmarks in Polars, on every core."""

import sys
from decimal import Decimal

import polars as pl

ORDERS = {
    "id": pl.Int64,
    "email": pl.String,
    "state": pl.String,
    "total": pl.Int32,
    "placed": pl.String,
    "note": pl.String,
}
# With its format given, a time is parsed several times as fast as the readers parse it.
PLACED = pl.col("placed").str.to_datetime("%Y-%m-%d %H:%M:%S", time_unit="us", cache=False)


ITEM = pl.Struct({"sku": pl.String, "count": pl.Int32, "price": pl.Float64})
BASKETS = {"id": pl.Int64, "customer": pl.Struct({"name": pl.String, "country": pl.String}), "items": pl.List(ITEM)}
TOTAL = pl.col("total")


def computed(source: str) -> pl.LazyFrame:
    tier = pl.when(TOTAL > 15000).then(pl.lit("gold")).when(TOTAL > 5000).then(pl.lit("silver"))
    columns = {"gross": TOTAL * 1.19, "tier": tier.otherwise(pl.lit("plain")), "is_paid": pl.col("state") == "paid"}
    return pl.scan_parquet(source).select("id", **columns, placed="placed")


def numbers(source: str) -> pl.LazyFrame:
    state = pl.col("state")
    return pl.scan_parquet(source).select(
        "id",
        cents=TOTAL * 100 - 5,
        band=TOTAL // 1000,
        is_large=(TOTAL > 10000) & (state != "returned"),
        owed=pl.when(state == "new").then(TOTAL).otherwise(0),
    )


def labels(source: str) -> pl.LazyFrame:
    return pl.scan_parquet(source).select(
        "id",
        label=pl.format("{}:{}", "state", "total"),
        user=pl.col("email").str.strip_suffix("@example.com"),
        is_long=pl.col("note").str.len_chars() > 30,
    )


def states(source: str) -> pl.LazyFrame:
    return pl.scan_parquet(source).filter(pl.col("state").is_in(["paid", "new"])).select("email", "placed")


def search(source: str) -> pl.LazyFrame:
    wanted = pl.col("email").str.contains("7", literal=True) & (TOTAL + 500 < 18000)
    return pl.scan_parquet(source).filter(wanted).select("id", "note")


def half(source: str) -> pl.LazyFrame:
    return pl.scan_parquet(source).filter(pl.col("id") % 2 == 0).select("id", "total")


def items(source: str) -> pl.LazyFrame:
    rows = pl.scan_ndjson(source, schema=BASKETS).select("id", pl.col("customer").struct["country"], "items")
    return rows.explode("items").unnest("items").select("id", "country", "sku", sum=pl.col("count") * pl.col("price"))


def dear(source: str) -> pl.LazyFrame:
    rows = pl.scan_ndjson(source, schema=BASKETS).select("id", "items").explode("items").unnest("items")
    return rows.filter(pl.col("price") > 50).select("id", "sku", "price")


def owned(source: str) -> pl.LazyFrame:
    rows = pl.scan_ndjson(source, schema=BASKETS).select("items", pl.col("customer").struct["name"])
    return rows.explode("items").unnest("items")


def timings(source: str) -> pl.LazyFrame:
    kind = pl.when("is_bot").then(pl.lit("bot")).when(pl.col("referrer").is_null()).then(pl.lit("direct"))
    return pl.scan_parquet(source).select(
        "id",
        one_way=pl.col("ms").fill_null(0) / 2,
        kind=kind.otherwise(pl.lit("referred")),
        weight=pl.col("score") * pl.col("size"),
    )


def addresses(source: str) -> pl.LazyFrame:
    return pl.scan_parquet(source).select(
        "id",
        section=pl.col("url").str.split("/").list.get(3),
        is_secure=pl.col("url").str.starts_with("https:"),
        host=pl.col("referrer").fill_null("").str.to_lowercase(),
    )


def slow(source: str) -> pl.LazyFrame:
    return pl.scan_parquet(source).filter(~pl.col("is_bot"), pl.col("ms") >= 400).select("visitor", "url")


def checkout(source: str) -> pl.LazyFrame:
    return pl.scan_parquet(source).filter(pl.col("url").str.contains("/(cart|pay)/")).select("id", "seen")


def dues(source: str) -> pl.LazyFrame:
    due = pl.when("is_paid").then(0).otherwise(pl.col("amount") * 3 + Decimal("4.9"))
    return pl.scan_parquet(source).select(
        "id",
        due=due.cast(pl.Decimal(14, 2)),
        month=pl.col("day").cast(pl.String).str.slice(0, 7),
        has_reference=pl.col("reference").is_not_null(),
    )


def march(source: str) -> pl.LazyFrame:
    wanted = (pl.col("seen") < pl.datetime(2026, 4, 1)) & (pl.col("score") >= 0.25)
    return pl.scan_parquet(source).filter(wanted).select("visitor", "referrer", "score")


def sevens(source: str) -> pl.LazyFrame:
    rows = pl.scan_ndjson(source, schema=BASKETS).select("id", "items").explode("items").unnest("items")
    return rows.filter(pl.col("sku").str.ends_with("7")).select("id", "sku", "count")


def german(source: str) -> pl.LazyFrame:
    customer = pl.col("customer").struct
    rows = pl.scan_ndjson(source, schema=BASKETS).filter(customer["country"] == "de").select(customer["name"], "items")
    label = pl.format("{} x {}", "count", "sku")
    return rows.explode("items").unnest("items").select("name", label=label, price="price")


FLAT = (computed, numbers, labels, timings, addresses, dues, half, states, search, slow, checkout, march)
WORKS = {work.__name__: work for work in (*FLAT, items, dear, owned, sevens, german)}


def frame(work: str, source: str) -> pl.LazyFrame:
    if work in WORKS:
        return WORKS[work](source)
    if work == "csv":
        return pl.scan_csv(source, schema=ORDERS).with_columns(PLACED)
    if work in ("filter", "partition"):
        rows = pl.scan_parquet(source)
        return rows.filter(pl.col("total") > 10000).select("id", "email", "total") if work == "filter" else rows
    rows = pl.scan_ndjson(source, schema=ORDERS)
    if work == "json":
        return rows.with_columns(PLACED)
    domain = pl.col("email").str.split("@").list.get(1)
    return rows.select(
        "id", domain=domain, state=pl.col("state").str.to_uppercase(), size=pl.col("note").str.len_chars()
    )


def main(work: str, source: str, target: str) -> None:
    to = pl.PartitionBy(target, key="state", include_key=False) if work == "partition" else f"{target}/rows.parquet"
    frame(work, source).sink_parquet(to, compression="zstd", maintain_order=False, mkdir=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
