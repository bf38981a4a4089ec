"""The arguments of a model's tool call, as the tool will get them."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Callable
from typing import Any

from .._arguments import argument_namer
from .._json import encode
from .._types import JsonObject


def parsed_arguments(text: object) -> JsonObject | None:
    """Returns None unless the text is an object that every JSON parser reads alike."""
    if isinstance(text, dict):
        return text
    if not isinstance(text, str | None):
        return None
    try:
        arguments = json.loads(text or "{}", object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError):
        return None
    return arguments if isinstance(arguments, dict) else None


def defaults_of(tool: Callable[..., Any]) -> JsonObject:
    """Returns a tool's defaults, apart from those with no JSON form, such as a connection."""
    defaults = {}
    for name, value in argument_namer(tool)((), {}).items():
        with contextlib.suppress(Exception):
            encode(value)
            defaults[name] = value
    return defaults


def _without_repeats(members: list[tuple[str, Any]]) -> JsonObject:
    if len(found := dict(members)) < len(members):
        raise ValueError
    return found
