"""Python values as the JSON that a policy sees. docs/reference/python.md lists the conversions."""

from __future__ import annotations

import dataclasses
import datetime
import json
import numbers
import os
from collections import UserList, UserString, deque
from collections.abc import Callable, Mapping, Set, ValuesView
from enum import Enum
from json.encoder import c_make_encoder, encode_basestring_ascii  # type: ignore[attr-defined]
from types import SimpleNamespace
from typing import Any

from ._speedups import encoder

# Matched by name, so that importing the SDK does not import their modules.
_WRITTEN_AS_TEXT = {
    "uuid.UUID",
    "ipaddress._IPAddressBase",
    "pydantic.networks._BaseUrl",
    "pydantic_core._pydantic_core.Url",
}
_SCALARS = (str, int, float, type(None))
_ARRAYS = (list, tuple)


class UnconvertibleError(TypeError):
    """A value has no JSON form. The message names its type only."""


def encode(value: object, converter: Callable[[Any], Any] | None = None) -> bytes:
    return _encode(value, converter or convert)


def encode_plainly(value: object, converter: Callable[[Any], Any]) -> bytes:
    # This is json.dumps without its Python layer, which costs as much as a small snapshot.
    # ASCII is its faster spelling, and the library makes either canonical.
    write = c_make_encoder(
        {}, converter, encode_basestring_ascii, None, ":", ",", False, False, False
    )
    text = "".join(write(value, 0))
    if "{}" in text:
        _refuse_hollow_dicts(value, converter)
    return text.encode()


_encode = encoder(encode_plainly)


def _refuse_hollow_dicts(value: object, converter: Callable[[Any], Any]) -> None:
    """The encoder writes a dict subclass that keeps its content elsewhere as `{}`."""
    pending = [value]
    for item in pending:
        if isinstance(item, _SCALARS):
            continue
        if isinstance(item, dict):
            is_bare = type(item) is not dict and not dict.__len__(item)
            if is_bare and (list(item.items()) or _public_attributes(item)):
                name = type(item).__qualname__
                raise UnconvertibleError(
                    f"a value of type {name} keeps its content out of its dict"
                )
            pending += item.values()
        else:
            pending += item if isinstance(item, _ARRAYS) else [converter(item)]


def decode(text: bytes) -> Any:
    return _read(text.decode())[0]


def decode_first(text: bytes, name: str) -> tuple[Any, bytes]:
    """Returns a member of an object, and an object that has the others.

    If the member comes first, as the library writes a verdict, they are left unread.
    """
    start = f'{{"{name}":'
    if not (whole := text.decode()).startswith(start):
        return decode(text)[name], text
    member, end = _read(whole, len(start))
    return member, ("{" + whole[end:].removeprefix(",")).encode()


_read = json.JSONDecoder().raw_decode


def convert(value: Any) -> Any:
    """Takes a value that `json` does not know one level towards JSON."""
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, Mapping):
        return dict(value)
    if (members := attributes(value)) is not None:
        return members["root"] if getattr(value, "__pydantic_root_model__", False) else members
    if isinstance(value, Set):
        return sorted(value, key=lambda element: encode_plainly(element, convert))
    if isinstance(value, deque | UserList | ValuesView):
        return list(value)
    return _convert_scalar(value)


def attributes(value: Any) -> dict[str, Any] | None:
    """Returns the fields of a record-like object, or None for anything else."""
    if isinstance(value, type):
        return None
    if dataclasses.is_dataclass(value):
        # __post_init__ or a plain subclass can add attributes that the action will read.
        declared = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        return _public_attributes(value) | declared
    if isinstance(value, SimpleNamespace):
        return dict(vars(value))
    if is_pydantic(value):
        # model_dump() would hide excluded fields and those of subclasses from the policy.
        return _public_attributes(value) | (value.__pydantic_extra__ or {})
    return None


def _public_attributes(value: object) -> dict[str, Any]:
    own = getattr(value, "__dict__", {})
    return {name: item for name, item in own.items() if not name.startswith("_")}


def is_pydantic(value: object) -> bool:
    return hasattr(type(value), "__pydantic_fields_set__")


def _convert_scalar(value: Any) -> Any:
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, datetime.timedelta):
        return value.total_seconds()
    if isinstance(value, bytes | bytearray | memoryview):
        return str(value, "utf-8", "backslashreplace")
    if isinstance(value, UserString):
        return value.data
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, numbers.Integral):
        return int(value)
    names = {f"{kind.__module__}.{kind.__name__}" for kind in type(value).__mro__}
    if names & _WRITTEN_AS_TEXT or ("decimal.Decimal" in names and value.is_finite()):
        return str(value)
    if callable(getattr(type(value), "model_dump", None)):
        return value.model_dump()
    raise UnconvertibleError(f"a value of type {type(value).__qualname__} has no JSON form")


def explain(error: Exception) -> str:
    """Says why `encode` failed without the error's own text, which can quote the value."""
    if isinstance(error, UnconvertibleError):
        return str(error)
    if isinstance(error, RecursionError):
        return "it is nested far past max_policy_input_depth"
    text = error.args[0] if error.args and isinstance(error.args[0], str) else ""
    for start, cause in _ENCODER_ERRORS.items():
        if text.startswith(start):
            return cause
    return f"converting it raised {type(error).__qualname__}"


_ENCODER_ERRORS = {
    "Circular reference": "it contains itself",
    "Out of range float": "it has a NaN or an infinity",
    "Exceeds the limit": "an integer has too many digits",
    "keys must be": "a key is not a string, number, boolean or None",
}
