"""What the runner says of the job."""

from __future__ import annotations

import json
import os
from typing import NamedTuple

from mapjob._failures import OWN_FOLDER


class Settings(NamedTuple):
    # The user's module, unless the job holds its text.
    file: str | None
    requirements: list[str]
    batch_size: int
    concurrency: int
    sets_batch_size: bool
    sets_concurrency: bool
    # "line", "row" or "path".
    records: str
    # Whether the output is Parquet with no declared schema.
    writes_typed_rows: bool
    # Whether the output is a table, or has a declared schema.
    output_has_types: bool
    # The columns whose values need no pickle, each with its place and whether it holds floats in place of bytes.
    attached: dict[str, tuple[int, bool]]
    allows_bad_records: bool
    # Whether each request is one call, as with a rate limit or a journal.
    is_metered: bool
    # Whether another Python function gets the results.
    feeds_python: bool
    # Whether the runner wants to know which record each result of `map` comes from.
    marks_records: bool
    # A writable folder that lasts as long as the pod. On a user's own machine there is none.
    pod_scratch: str | None


def read_settings() -> Settings:
    with open(os.path.join(OWN_FOLDER, "settings.json"), encoding="utf-8") as file:
        return Settings(**json.load(file))
