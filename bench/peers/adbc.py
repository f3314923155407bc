"""adbc.py FILE URL TABLE: appends a Parquet file to a table of PostgreSQL, on one connection for each core."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor

import adbc_driver_postgresql.dbapi as postgres
import pyarrow
import pyarrow.parquet


def main(path: str, url: str, table: str) -> None:
    connections = os.cpu_count() or 1

    def load(share: int) -> None:
        file = pyarrow.parquet.ParquetFile(path)
        batches = file.iter_batches(row_groups=range(share, file.num_row_groups, connections), use_threads=False)
        with postgres.connect(url) as connection, connection.cursor() as cursor:
            cursor.adbc_ingest(table, pyarrow.RecordBatchReader.from_batches(file.schema_arrow, batches), mode="append")
            connection.commit()

    with ThreadPoolExecutor(connections) as pool:
        list(pool.map(load, range(connections)))


if __name__ == "__main__":
    main(*sys.argv[1:])
