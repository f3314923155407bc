"""The work of the Python rows in Ray Data, in Daft and in a bare loop.

    frames.py ray-map|ray-batches|daft-map|daft-batches IN OUT
    frames.py daft-FUNCTION IN OUT
    frames.py blobs COUNT SIZE OUT
    frames.py loop IN OUT MODULE

Each imports only what it needs, since the whole process is timed.
"""

import hashlib
import json
import os
import runpy
import sys
import zlib
from pathlib import Path
from typing import Any

BATCH_SIZE = 65536


def row(record: dict[str, Any]) -> dict[str, Any]:
    return {"id": record["id"], "domain": record["email"].partition("@")[2], "cents": record["total"] * 100}


def checksum(record: dict[str, Any]) -> dict[str, Any]:
    return {"id": record["id"], "size": len(record["data"]), "sum": zlib.crc32(record["data"])}


def digest(record: dict[str, Any]) -> dict[str, Any]:
    return {"id": record["id"], "digest": hashlib.sha256(record["data"]).digest()}


def thumbnail(record: dict[str, Any]) -> dict[str, Any]:
    return {"id": record["id"], "small": record["data"][::10]}


def blobs(count: str, size: str, target: str) -> None:
    """Writes values that do not compress, as those of images do not, in row groups of about 32 MB."""
    import random

    import pyarrow
    import pyarrow.parquet

    chance = random.Random(1)
    rows = pyarrow.table({"id": range(int(count)), "data": [chance.randbytes(int(size)) for _ in range(int(count))]})
    pyarrow.parquet.write_table(rows, target, row_group_size=32_000_000 // int(size), use_dictionary=False)


def columns(batch: Any) -> Any:
    import pyarrow
    import pyarrow.compute

    return pyarrow.table(
        {
            "id": batch["id"],
            "state": pyarrow.compute.utf8_upper(batch["state"]),
            "cents": pyarrow.compute.multiply(batch["total"], 100),
            "note": batch["note"],
        }
    )


def with_ray(work: str, source: str, target: str) -> None:
    os.environ |= {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    import ray

    ray.init(include_dashboard=False, _node_ip_address="127.0.0.1", log_to_driver=False)
    ray.data.DataContext.get_current().enable_progress_bars = False
    if work == "map":
        ray.data.read_json(source).map(row).write_json(target)
    else:
        rows = ray.data.read_parquet(source).select_columns(["id", "state", "total", "note"])
        rows.map_batches(columns, batch_format="pyarrow", batch_size=BATCH_SIZE).write_parquet(
            target, compression="zstd"
        )


def with_daft(work: str, source: str, target: str) -> None:
    os.environ |= {"DO_NOT_TRACK": "1", "DAFT_ANALYTICS_ENABLED": "0", "DAFT_PROGRESS_BAR": "0"}
    import daft

    integer, text = daft.DataType.int64(), daft.DataType.string()
    of_bytes = {
        "checksum": (checksum, {"size": integer, "sum": integer}),
        "digest": (digest, {"digest": daft.DataType.binary()}),
        "thumbnail": (thumbnail, {"small": daft.DataType.binary()}),
    }
    if work in of_bytes:
        mapper, types = of_bytes[work]

        def values(key: int, data: bytes) -> dict[str, Any]:
            return mapper({"id": key, "data": data})

        function = daft.func(values, return_dtype=daft.DataType.struct({"id": integer, **types}), unnest=True)
        rows = daft.read_parquet(source)
        rows.select(function(rows["id"], rows["data"])).write_parquet(target, compression="zstd")
        return
    if work == "map":

        def fields(key: int, email: str, total: int) -> dict[str, Any]:
            return row({"id": key, "email": email, "total": total})

        kind = daft.DataType.struct({"id": integer, "domain": text, "cents": integer})
        function = daft.func(fields, return_dtype=kind, unnest=True, use_process=True)
        rows = daft.read_json(source)
        rows.select(function(rows["id"], rows["email"], rows["total"])).write_json(target)
        return

    def arrays(key: Any, state: Any, total: Any, note: Any) -> Any:
        given = {"id": key, "state": state, "total": total, "note": note}
        return columns({name: series.to_arrow() for name, series in given.items()}).to_struct_array().combine_chunks()

    kind = daft.DataType.struct({"id": integer, "state": text, "cents": integer, "note": text})
    function = daft.func.batch(return_dtype=kind, unnest=True, batch_size=BATCH_SIZE)(arrays)
    rows = daft.read_parquet(source)
    rows.select(function(*(rows[name] for name in ("id", "state", "total", "note")))).write_parquet(
        target, compression="zstd"
    )


def loop(source: str, target: str, module: str) -> None:
    """Runs the embedding example's own functions over one file, with nothing of MapJob's."""
    sys.modules["mapjob"] = type(sys)("mapjob")
    sys.modules["mapjob"].__dict__["count"] = lambda *_: None
    functions = runpy.run_path(module)
    functions["setup"]()
    records = [json.loads(line) for line in Path(source).read_text().splitlines()]
    with open(target, "w") as out:
        for start in range(0, len(records), 32):
            out.writelines(
                json.dumps({**result, "embedding": result["embedding"].tolist()}) + "\n"
                for result in functions["map_batch"](records[start : start + 32])
            )


if __name__ == "__main__":
    engine, _, kind_of_work = sys.argv[1].partition("-")
    if engine in ("loop", "blobs"):
        (loop if engine == "loop" else blobs)(*sys.argv[2:5])
    else:
        (with_ray if engine == "ray" else with_daft)(kind_of_work, sys.argv[2], sys.argv[3])
