"""Makes Python's own values of the JSON that a Parquet file or a table gives. `value_type.rs` names the types.

A value that Python's type has no room for, such as the date `infinity` or an interval of months, stays a `str`.
"""

from __future__ import annotations

import binascii
import datetime as dt
import functools
import json
import re
from collections.abc import Callable
from decimal import Decimal
from typing import Any

from mapjob._values import MARK, AsRead, Number, parse_exactly, spell_time

# It is never given `None`.
Convert = Callable[[Any], Any]

ISO_DURATION = re.compile(r"P(?:0M)?(?:(-?\d+)D)?(?:T(?:(-?\d+)H)?(?:(-?\d+)M)?(?:(-?[\d.]+)S)?)?")
MYSQL_TIME = re.compile(r"(-?)(\d+):(\d\d):([\d.]+)")


# These have the names of their bases, so that they print as those do.
class datetime(AsRead, dt.datetime):
    pass


class time(AsRead, dt.time):
    pass


class timedelta(AsRead, dt.timedelta):
    pass


def to_decimal(number: str | float) -> Decimal:
    """The runner gives a column's digits as a `str`. Those of a nested value come from `parse_exactly`."""
    return Decimal(number.text if isinstance(number, Number) else str(number))


def to_bytes(value: str | bytes) -> bytes:
    """The runner gives a column of Parquet as it is, and any other value in base64."""
    return value if isinstance(value, bytes) else binascii.a2b_base64(value)


def to_date(text: str) -> object:
    try:
        return dt.date.fromisoformat(text)
    except ValueError:
        return text


def to_clock(plain: Any, exact: Any, text: str) -> object:
    """A `datetime` or a `time`. Before 3.11, Python reads no `Z`, and only fractions of three or six digits."""
    if text.endswith("BC") or text.startswith("24:"):
        return text
    local, plus, zone = text.replace("Z", "+00:00").partition("+")
    whole, _, fraction = local.partition(".")
    in_micros = f"{whole}.{fraction[:6]:0<6}{plus}{zone}"
    try:
        return plain.fromisoformat(in_micros) if len(fraction) <= 6 else exact.fromisoformat(in_micros).read_from(text)
    except ValueError:
        return text


def to_datetime(text: str) -> object:
    # Most have no seventh digit after the seconds, and Python reads them as they are, which is quicker.
    if not text[26:27].isdigit():
        try:
            return dt.datetime.fromisoformat(text)
        except ValueError:
            pass
    return to_clock(dt.datetime, datetime, text)


def to_timedelta(text: str) -> object:
    if iso := ISO_DURATION.fullmatch(text):
        sign = ""
        days, hours, minutes, seconds = iso.groups("0")
    elif clock := MYSQL_TIME.fullmatch(text):
        days = "0"
        sign, hours, minutes, seconds = clock.groups()
    else:
        return text
    whole, _, fraction = seconds.partition(".")
    micros = ((int(days) * 24 + int(hours)) * 60 + int(minutes)) * 60 * 10**6 + int(f"{whole}{fraction[:6]:0<6}")
    micros = -micros if sign else micros
    try:
        value = dt.timedelta(microseconds=micros)
    except OverflowError:
        return text
    return value if spell_time(value) == text else timedelta(microseconds=micros).read_from(text)


SCALARS: dict[str, Convert] = {
    "float": float,
    "decimal": to_decimal,
    "bytes": to_bytes,
    "date": to_date,
    "time": functools.partial(to_clock, dt.time, time),
    "iso_time": dt.time.fromisoformat,
    "timestamp": to_datetime,
    "duration": to_timedelta,
}


@functools.lru_cache(maxsize=16)
def row_converter(row_type: str) -> Convert | None:
    return converter(json.loads(row_type))


def converter(value_type: Any) -> Convert | None:
    """`None` if JSON's values are Python's already."""
    if isinstance(value_type, str):
        return SCALARS.get(value_type)
    ((kind, parts),) = value_type.items()
    return {"list": of_list, "struct": of_struct, "map": of_map}[kind](parts)


def of_list(item_type: Any) -> Convert | None:
    convert_item = converter(item_type)
    if convert_item is None:
        return None
    holds_scalars = isinstance(item_type, str)

    def convert_part(part: Any) -> Any:
        # PostgreSQL's arrays may have more dimensions than their column declares.
        return convert(part) if holds_scalars and type(part) is list else convert_item(part)

    def convert(items: Any) -> Any:
        # One that is not numbered from 1 is text.
        return items if type(items) is str else [None if item is None else convert_part(item) for item in items]

    return convert


def of_struct(field_types: list[tuple[str, Any]]) -> Convert | None:
    fields = [(name, change) for name, field_type in field_types if (change := converter(field_type))]

    def convert(row: dict[str, Any]) -> Any:
        for name, change in fields:
            if (value := row[name]) is not None:
                row[name] = change(value)
        return row

    return convert if fields else None


def of_map(entry_types: list[Any]) -> Convert | None:
    """JSON's keys are text. A nested key stays so, since a `dict` cannot be one."""
    key_type, value_type = entry_types
    convert_key = json.loads if key_type == "literal" else SCALARS.get(key_type) if isinstance(key_type, str) else None
    convert_value = converter(value_type)

    def convert(entries: dict[str, Any]) -> Any:
        return {
            convert_key(key) if convert_key else key: convert_value(value)
            if convert_value and value is not None
            else value
            for key, value in entries.items()
        }

    return convert if convert_key or convert_value else None


def parse_marked(text: str) -> object:
    """For what an earlier function gave."""
    return parse_exactly(text, unmark)


def unmark(members: dict[str, Any]) -> object:
    if members.keys() == {MARK}:
        value_type, value = members[MARK]
        convert = converter(value_type)
        return convert(value) if convert else value
    # A key that is no string has come as its JSON.
    return {parse_marked(key) if key.startswith(f'{{"{MARK}":') else key: value for key, value in members.items()}
