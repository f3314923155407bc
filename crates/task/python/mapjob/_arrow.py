"""Calls `map_arrow`. Typed rows come and go as Arrow streams."""

from __future__ import annotations

import sys
from typing import Any

import pyarrow
import pyarrow.ipc

from mapjob._channel import Request
from mapjob._failures import BadResult
from mapjob._mapping import Function, narrow
from mapjob._replies import Replies

# A large result goes in pieces of about this size, so that the runner never holds much of it.
PIECE_SIZE = 4 << 20


def map_arrow(function: Function, request: Request, replies: Replies, kind: str, needs_columns: bool) -> None:
    """With `needs_columns` the part takes its columns from the results, so there must be one."""
    rows = None if request.rows is None else read(request.rows)

    def call(start: int, end: int) -> None:
        result = function(from_values(request.records[start:end], kind) if rows is None else rows[start:end])
        if result is None and not needs_columns:
            replies.finished += end - start
            return
        if not any(hasattr(result, name) for name in ("__arrow_c_stream__", "__arrow_c_array__")):
            made = "a table of pyarrow, Polars, pandas or DuckDB, which may be empty"
            raise BadResult(f"map_arrow returns {made}, not {type(result).__name__}")
        send(as_table(result), end - start, replies)

    narrow(call, 0, len(request.records if rows is None else rows), replies)


def read(stream: bytes) -> Any:
    table = pyarrow.ipc.open_stream(stream).read_all()
    if table.num_rows == 0:
        columns = [column.combine_chunks() for column in table.columns]
        return pyarrow.RecordBatch.from_arrays(columns, schema=table.schema)
    (batch,) = table.combine_chunks().to_batches()
    return batch


def from_values(records: list[Any], kind: str) -> Any:
    if kind != "row":
        return pyarrow.record_batch([pyarrow.array(map(str, records), pyarrow.string())], names=[kind])
    if not all(isinstance(record, dict) for record in records):
        raise TypeError("map_arrow takes rows, and the record is not a JSON object")
    return pyarrow.RecordBatch.from_struct_array(pyarrow.array(records))


def as_table(result: Any) -> Any:
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(result, pandas.DataFrame):
        # Left to itself, pyarrow keeps or drops an index by whether its values happen to be consecutive.
        is_row_numbers = list(result.index.names) == [None] and (result.empty or result.index.dtype.kind in "iu")
        return pyarrow.Table.from_pandas(result, preserve_index=not is_row_numbers)
    polars = sys.modules.get("polars")
    if polars and isinstance(result, polars.DataFrame):
        # Its stream has view types, and pyarrow cannot filter a Parquet file that notes those.
        return result.to_arrow()
    return pyarrow.table(result)


def send(table: Any, finished: int, replies: Replies) -> None:
    """Every piece is made before one is sent, since a call that fails must have sent nothing."""
    rows = max(1, table.num_rows * PIECE_SIZE // max(1, table.nbytes))
    pieces = []
    for start in range(0, max(1, table.num_rows), rows):
        sink = pyarrow.BufferOutputStream()
        with pyarrow.ipc.new_stream(sink, table.schema) as stream:
            stream.write_table(table.slice(start, rows))
        pieces.append(memoryview(sink.getvalue()))
    for number, piece in enumerate(pieces, 1):
        replies.channel.send(b"A", finished if number == len(pieces) else 0, piece)
