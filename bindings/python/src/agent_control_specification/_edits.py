"""Applies a transform's edits to the host's own objects, without changing the originals."""

from __future__ import annotations

import copy
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from ._json import attributes, convert, decode, encode, is_pydantic
from ._library import AgentControlError
from ._types import JsonObject

_REMOVED = object()


class _UnmappableError(Exception):
    """The edited value cannot keep its type."""


def apply_edits(value: Any, edits: Sequence[JsonObject]) -> Any:
    """Returns a copy along the edited paths. Everything else is the same object as before."""
    try:
        return _edited(value, edits, 0)
    except Exception as error:
        cause = str(error) if isinstance(error, _UnmappableError) else type(error).__qualname__
        detail = f"the transform does not fit the {type(value).__qualname__}: {cause}"
        raise AgentControlError(detail, "runtime_error:transform_invalid") from None


def _edited(value: Any, edits: Sequence[JsonObject], depth: int) -> Any:
    below: dict[Any, list[JsonObject]] = defaultdict(list)
    for edit in edits:
        if len(edit["path"]) == depth:
            new = edit.get("value", _REMOVED)
            was_bytes = isinstance(value, bytes | bytearray) and isinstance(new, str)
            return type(value)(new.encode()) if was_bytes else new
        below[edit["path"][depth]].append(edit)
    if not below:
        return value
    if isinstance(value, dict | list):
        return _edit_members(copy.copy(value), below, depth)
    if getattr(value, "__pydantic_root_model__", False):
        return value.model_copy(update={"root": _edited(value.root, edits, depth)})
    if not isinstance(value, Mapping) and (fields := attributes(value)) is not None:
        return _with_attributes(value, fields, _edit_members(dict(fields), below, depth))
    if isinstance(value, tuple):
        items = _edit_members(list(value), below, depth)
        return getattr(value, "_make", tuple)(items)
    edited = _edited(convert(value), edits, depth)
    return type(value)(edited) if isinstance(value, set | frozenset) else edited


def _edit_members(holder: Any, below: Mapping[Any, list[JsonObject]], depth: int) -> Any:
    if isinstance(holder, list):
        for index, edits in below.items():
            holder[index] = _edited(holder[index], edits, depth + 1)
        return [item for item in holder if item is not _REMOVED]
    # The policy saw a key such as 7 or None as its JSON text.
    keys = dict(zip(decode(encode(dict.fromkeys(holder))), holder, strict=True))
    # A subclass can offer its items as attributes too, and its copy still has the old ones.
    mirror = getattr(holder, "__dict__", {})
    for name, edits in below.items():
        key = keys.get(name, name)
        new = _edited(holder.get(key), edits, depth + 1)
        for place in (holder, mirror) if key in mirror else (holder,):
            if new is _REMOVED:
                place.pop(key, None)
            else:
                place[key] = new
    return holder


def _with_attributes(record: Any, old: Mapping[str, Any], new: Mapping[str, Any]) -> Any:
    # A declared field cannot go, but one that is optional can be emptied.
    new = {**dict.fromkeys(_optional_fields(record) & old.keys()), **new}
    changed = {name: item for name, item in new.items() if old.get(name, _REMOVED) is not item}
    extras = record.__pydantic_extra__ if is_pydantic(record) else None
    removed = old.keys() - new.keys()
    if removed - set(extras or ()) or (extras is None and new.keys() - old.keys()):
        raise _UnmappableError(f"it adds or removes a field of {type(record).__qualname__}")
    if is_pydantic(record):
        edited = record.model_copy(update=changed)
        for name in removed:
            del edited.__pydantic_extra__[name]
        return edited
    edited = copy.copy(record)
    for name, item in changed.items():
        object.__setattr__(edited, name, item)
    return edited


def _optional_fields(record: Any) -> set[str]:
    kind = type(record)
    fields = getattr(kind, "model_fields", None) or getattr(kind, "__dataclass_fields__", {})
    return {name for name, field in fields.items() if field.default is None}
