"""polars_rows.py WORK IN OUT: one of the dataset benchmarks in Polars, on every core."""

import sys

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


def frame(work: str, source: str) -> pl.LazyFrame:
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
