"""Calls `map_arrow`. Typed rows come and go as Arrow streams."""

from __future__ import annotations

import re
from typing import Any

import pyarrow
import pyarrow.ipc

from mapjob._channel import Request
from mapjob._mapping import Function, narrow
from mapjob._replies import Replies

# A large result goes in pieces of about this size, so that the runner never holds much of it.
PIECE_SIZE = 4 << 20
# pandas adds these to a frame whose rows have been filtered or sorted.
PANDAS_INDEX = re.compile(r"__index_level_\d+__")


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
            raise TypeError(f"map_arrow returns {made}, not {type(result).__name__}")
        table = pyarrow.table(result)
        send(table.drop_columns(list(filter(PANDAS_INDEX.fullmatch, table.column_names))), end - start, replies)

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
