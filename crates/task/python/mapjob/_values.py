"""Values on their way to and from JSON, which the runner parses and prints."""

from __future__ import annotations

import binascii
import datetime
import enum
import json
import math
import os
import pickle
import sys
from collections.abc import Callable, Mapping
from typing import IO, Any

from mapjob._failures import BadResult

Reduction = tuple[Any, tuple[object]]
# The one key of an object that holds a value's type and its JSON, for the next function. `row_type.rs` has it too.
MARK = "mapjob:value"
NO_SETS = "a set has no JSON form, since it has no order; use sorted() or list()"


class Number(float):
    """A number with more digits than a float holds. It computes as a float, and is written as it was read."""

    text: str

    @classmethod
    def parse(cls, text: str) -> Number:
        number = cls(text)
        number.text = text
        return number


class AsRead:
    """A time whose type in Python cannot say all that its text does, such as nanoseconds. It is written as it was read.

    What is computed from it has no text.
    """

    text: str | None = None

    def read_from(self, text: str) -> AsRead:
        self.text = text
        return self


def parse_exactly(text: str, object_hook: Callable[[dict[str, Any]], object] | None = None) -> object:
    def parse_float(digits: str) -> float:
        return float(digits) if repr(float(digits)) == digits else Number.parse(digits)

    return json.loads(text, parse_float=parse_float, object_hook=object_hook)


# Nothing calls these. The runner knows them by their numbers in a pickle.
def as_it_is(value: object) -> None:
    """The argument is of plainer types than the value that it stands for."""


def as_digits(text: str) -> None:
    """The argument is the text of a JSON number."""


def as_float32(data: bytes) -> None:
    """The argument is a list of little-endian floats of 32 bits."""


def as_local_time(state: bytes) -> None:
    """The argument is what pickle keeps of a date, or of a datetime with no zone."""


def as_utc_time(state: bytes) -> None:
    """The same for a datetime in UTC."""


def attached() -> None:
    """It is itself the value. What it stands for has been written before the pickle."""


# In the order of their numbers, from 1.
MARKERS = (as_digits, as_float32, as_it_is, as_local_time, as_utc_time, attached)
PICKLED_AS_THEY_ARE = {type(None), bool, int, float, str, bytes, list, tuple, dict}
TIMES = {datetime.time, datetime.datetime, datetime.timedelta}
# A datetime is a date too, and so comes first.
TIME_TYPES = [
    (datetime.datetime, "timestamp"),
    (datetime.date, "date"),
    (datetime.time, "time"),
    (datetime.timedelta, "duration"),
]


class Pickler(pickle.Pickler):
    """Pickles JSON's own types in C, and puts in the place of any other what the manual says that it becomes."""

    def __init__(self, file: IO[bytes], may_fill_dates: bool) -> None:
        super().__init__(file, protocol=3)
        self.may_fill_dates = may_fill_dates
        self.fast = True
        # A function in the memo is written as its number, which saves an import and a lookup at each use.
        self.memo = {id(marker): (number, marker) for number, marker in enumerate(MARKERS, 1)}

    def reducer_override(self, value: Any) -> Any:
        kind = type(value)
        if kind is datetime.datetime and value.tzinfo is datetime.timezone.utc:
            return as_utc_time, value.__reduce__()[1][:1]
        if kind is datetime.date or (kind is datetime.datetime and value.tzinfo is None):
            return as_local_time, value.__reduce__()[1]
        # PyPy's pickler asks about JSON's own types too.
        if kind in PICKLED_AS_THEY_ARE or value is bytearray:
            return NotImplemented
        if self.may_fill_dates and isinstance(value, datetime.datetime) and would_pass_for_date(value):
            return as_it_is, (value.isoformat(),)
        if kind in TIMES:
            return as_it_is, (spell_time(value),)
        if value is set or value is frozenset:
            raise BadResult(NO_SETS)
        numpy = sys.modules.get("numpy")
        if numpy and isinstance(value, (numpy.ndarray, numpy.generic)):
            return reduce_numpy(value, numpy)
        if isinstance(value, Number):
            return as_digits, (value.text,)
        decimal = sys.modules.get("decimal")
        if decimal and isinstance(value, decimal.Decimal):
            return reduce_decimal(value)
        return as_it_is, (plain(value),)


class MarkingPickler(Pickler):
    """Marks each value that JSON would turn into another. The runner refuses a mark that no function would get next."""

    floats: object = None

    def persistent_id(self, value: object) -> object:
        # The bytes of an array of floats are only how it travels.
        if value is self.floats:
            self.floats = None
            return None
        if type(value) is dict and MARK in value:
            raise BadResult(f"the key {MARK!r} is reserved between two functions; rename it")
        typed = type_and_text(value)
        return {MARK: typed} if typed and typed[1] is not None else None

    def reducer_override(self, value: Any) -> Any:
        reduction = super().reducer_override(value)
        if reduction is not NotImplemented and reduction[0] is as_float32:
            if not sys.modules["numpy"].isfinite(value).all():
                return as_it_is, (list(value),)
            self.floats = reduction[1][0]
        return reduction


def type_and_text(value: Any) -> tuple[str, object] | None:
    """What `_typed.py` makes the value of again. `None` if its JSON says all. A missing time has no text."""
    if (isinstance(value, float) or type(value).__name__ in ("float16", "float32")) and not math.isfinite(value):
        return "float", str(value)
    if isinstance(value, (bytes, bytearray)):
        return "bytes", binascii.b2a_base64(value, newline=False).decode()
    if isinstance(value, (datetime.date, datetime.time, datetime.timedelta)):
        # These two keep their offsets, which an output does not.
        if type(value) is datetime.datetime:
            return "timestamp", value.isoformat()
        if type(value) is datetime.time:
            return "iso_time", value.isoformat()
        return next(name for kind, name in TIME_TYPES if isinstance(value, kind)), plain(value)
    if type(value).__name__ in ("datetime64", "timedelta64"):
        _, (text,) = reduce_numpy(value, sys.modules["numpy"])
        return "duration" if value.dtype.kind == "m" else "timestamp" if "T" in str(text) else "date", text
    return ("decimal", str(value)) if type(value).__name__ == "Decimal" else None


def without_missing(row: dict[Any, Any]) -> dict[Any, Any]:
    """pandas has `numpy.nan` itself in the place of a missing string. A column of floats gives other objects."""
    missing = getattr(sys.modules.get("numpy"), "nan", None)
    return {key: None if value is missing else value for key, value in row.items()}


def raw_floats(value: Any) -> bytes | None:
    """The bytes of a NumPy vector of float32."""
    is_array = type(value) is getattr(sys.modules.get("numpy"), "ndarray", None)
    return value.tobytes() if is_array and value.ndim == 1 and value.dtype.str == "<f4" else None


def reduce_decimal(value: Any) -> Reduction:
    if not value.is_finite():
        return as_it_is, ("NaN" if value.is_nan() else float(value),)
    return as_digits, (format(value, "f") if abs(value.as_tuple().exponent) < 1000 else str(value),)


def reduce_numpy(value: Any, numpy: Any) -> Reduction:
    kind, is_scalar = value.dtype.kind, isinstance(value, numpy.generic)
    if value.dtype.names:
        return as_it_is, ({name: value[name] for name in value.dtype.names} if is_scalar else list(value),)
    if not is_scalar and type(value) is not numpy.ndarray:
        # A subclass, such as a masked array, knows what its items mean.
        return as_it_is, (value.tolist(),)
    if not is_scalar and value.ndim == 0:
        return as_it_is, (value[()],)
    if kind == "f" and value.dtype.itemsize <= 4:
        if is_scalar:
            return (as_digits, (str(numpy.float32(value)),)) if math.isfinite(value) else (as_it_is, (float(value),))
        return (as_float32, (value.astype("<f4").tobytes(),)) if value.ndim == 1 else (as_it_is, (list(value),))
    if kind not in "Mm":
        return as_it_is, (float(value) if is_scalar and kind == "f" else value.tolist(),)
    if not is_scalar:
        return as_it_is, (list(value),)
    if numpy.isnat(value):
        return as_it_is, (None,)
    if kind == "m":
        return as_it_is, (duration(int(value / numpy.timedelta64(1, "s")) * 10**9 + nanoseconds(value, numpy)),)
    unit = numpy.datetime_data(value.dtype)[0]
    text = numpy.datetime_as_string(value, unit="D" if unit in "YMWD" else "s" if unit in "hm" else unit)
    return as_it_is, (trimmed(str(text)),)


def nanoseconds(value: Any, numpy: Any) -> int:
    """What a NumPy duration has beyond its whole seconds."""
    whole = numpy.timedelta64(int(value / numpy.timedelta64(1, "s")), "s")
    return int((value - whole).astype("timedelta64[ns]").astype("int64"))


def plain(value: Any) -> object:
    if isinstance(value, AsRead) and value.text:
        return value.text
    if isinstance(value, (set, frozenset)):
        raise BadResult(NO_SETS)
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, (list, tuple)):
        return list(value)
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, (bytes, bytearray, memoryview)):
        return bytes(value)
    if isinstance(value, int):
        return int(value)
    if isinstance(value, float):
        return float(value)
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(value, (datetime.date, datetime.time, datetime.timedelta)):
        return spell_time(value)
    uuid = sys.modules.get("uuid")
    if isinstance(value, os.PathLike) or (uuid and isinstance(value, uuid.UUID)):
        return str(value)
    # The tensors of PyTorch and JAX, and the series of pandas.
    if not isinstance(value, type) and hasattr(value, "tolist"):
        return value.tolist()
    raise BadResult(f"a value of type {type(value).__name__} has no JSON form")


def would_pass_for_date(value: datetime.datetime) -> bool:
    """Whether it is midnight in UTC, but not in its own zone. Without its offset, a date column would take it."""
    if value.tzinfo is None or not value.utcoffset():
        return False
    return value.astimezone(datetime.timezone.utc).time() == datetime.time()


def spell_time(value: datetime.date | datetime.time | datetime.timedelta) -> str:
    if isinstance(value, datetime.timedelta):
        microseconds = (value.days * 86_400 + value.seconds) * 10**6 + value.microseconds
        return duration(microseconds * 1000 + getattr(value, "nanoseconds", 0))
    if isinstance(value, datetime.datetime) and value.utcoffset() is not None:
        return trimmed(value.astimezone(datetime.timezone.utc).isoformat().removesuffix("+00:00")) + "+00:00"
    return value.isoformat() if getattr(value, "tzinfo", None) else trimmed(value.isoformat())


def trimmed(text: str) -> str:
    """Without the zeros at the end of a fraction."""
    return text.rstrip("0").rstrip(".") if "." in text else text


def duration(nanos: int) -> str:
    sign = "-" if nanos < 0 else ""
    seconds, fraction = divmod(abs(nanos), 10**9)
    # PostgreSQL reads seconds as a double, which keeps the microseconds only of a smaller number.
    hours, seconds = divmod(seconds, 3600) if seconds >= 10**9 else (0, seconds)
    return f"PT{f'{sign}{hours}H' if hours else ''}{sign}{trimmed(f'{seconds}.{fraction:09}')}S"
