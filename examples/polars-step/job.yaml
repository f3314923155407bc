# Adds a column with Polars. The rows stay typed from the function to the Parquet parts, which need no schema.
apiVersion: mapjob.dev/v1alpha1
kind: MapJob
metadata:
  name: polars-step
spec:
  input:
    files:
      paths: [examples/python-mapper/orders.csv]
      format: csv
  mapper:
    python:
      requirements: [polars, pyarrow]
      batchSize: 65536
      source: |
        import polars as pl

        def map_arrow(batch):
            orders = pl.from_arrow(batch).select(
                pl.col("id").cast(pl.Int64),
                "item",
                total=pl.col("quantity").cast(pl.Int64, strict=False) * pl.col("price").cast(pl.Decimal(12, 2)),
            )
            return orders.drop_nulls("total")
  output:
    files: {path: out/polars-step/, format: parquet}
    ifExists: Replace
