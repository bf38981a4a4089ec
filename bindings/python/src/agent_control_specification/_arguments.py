"""The arguments of a guarded function other than the one that is a point's value."""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from ._json import convert, encode
from ._messages import written

SUBJECT = object()
"""Stands in a call for the argument that is the point's value."""

ArgumentNamer = Callable[[Sequence[Any], Mapping[str, Any]], dict[str, Any]]


def argument_namer(function: Callable[..., Any]) -> ArgumentNamer:
    """Returns what names a call's arguments, so that a policy need not know how they came."""
    signature = _signature(function)
    # What a partial has bound is part of the function, as in a closure, and is often a secret.
    bound = function.keywords if isinstance(function, partial) else {}

    def name(args: Sequence[Any], keywords: Mapping[str, Any]) -> dict[str, Any]:
        try:
            call = signature.bind_partial(*args, **keywords)
        except TypeError:  # A decorator can take other arguments than it declares.
            named = {**keywords, **_by_position(args, 0)}
        else:
            call.apply_defaults()
            named = {}
            for position, (key, value) in enumerate(call.arguments.items()):
                kind = signature.parameters[key].kind
                if kind is inspect.Parameter.VAR_POSITIONAL:
                    named |= _by_position(value, position)
                elif kind is inspect.Parameter.VAR_KEYWORD:
                    named |= value
                elif kind is inspect.Parameter.POSITIONAL_ONLY and key in keywords:
                    named[str(position)] = value
                elif key in keywords or key not in bound:
                    named[key] = value
        return {key: value for key, value in named.items() if value is not SUBJECT}

    return name


def with_approved(function: Callable[..., Any], approved: Mapping[str, Any]) -> Callable[..., Any]:
    """Returns a function of the point's value, which passes on the approved other arguments.

    Those that `function` has no parameter for are left out, since a closure may supply them.
    """
    parameters = list(_signature(function).parameters.values())
    by_name = {key: value for key, value in approved.items() if not key.isdecimal()}
    positional: list[Any] = []
    keywords: dict[str, Any] = {}
    is_in_order = True
    for position, parameter in enumerate(parameters[1:], 1):
        key, default = parameter.name, parameter.default
        if parameter.kind is parameter.VAR_KEYWORD:
            keywords |= by_name
        elif parameter.kind is parameter.VAR_POSITIONAL:
            while is_in_order and str(position) in approved:
                positional.append(approved[str(position)])
                position += 1
        elif key in by_name or str(position) in approved:
            value = by_name.pop(key, approved.get(str(position)))
            # A default keeps its class, where the record has only its JSON.
            if default is not parameter.empty and written(b"", default) == written(b"", value):
                value = default
            if is_in_order and parameter.kind is not parameter.KEYWORD_ONLY:
                positional.append(value)
            else:
                keywords[key] = value
        else:
            is_in_order = False
    return lambda subject: function(subject, *positional, **keywords)


def _signature(function: Callable[..., Any]) -> inspect.Signature:
    try:
        return inspect.signature(function)
    except (TypeError, ValueError):
        return inspect.Signature()


def _by_position(values: Sequence[Any], first: int) -> dict[str, Any]:
    return {str(position): value for position, value in enumerate(values, first)}


def written_arguments(arguments: Mapping[str, Any]) -> bytes:
    """Returns the `other_arguments` member of a request, after a comma."""
    try:
        return b',"other_arguments":%b' % encode(arguments, _converted_or_named)
    except Exception:
        return written(b"other_arguments", _readable(arguments, {}))


def _readable(value: Any, seen: dict[int, tuple[Any, Any]]) -> Any:
    """Names only the parts that have no JSON form, so that a NaN cannot hide what is beside it."""
    if id(value) in seen:
        return seen[id(value)][1]
    shown: Any = _named_by_type(value)
    seen[id(value)] = value, shown
    with contextlib.suppress(Exception):
        if isinstance(value, dict) and dict.__len__(value):
            shown = {key: _readable(item, seen) for key, item in _with_plain_keys(value)}
        elif isinstance(value, list | tuple):
            shown = [_readable(item, seen) for item in value]
        elif isinstance(value, dict | str | int | float | None):
            encode(value)
            shown = value
        else:
            shown = _readable(convert(value), seen)
    seen[id(value)] = value, shown
    return shown


def _with_plain_keys(mapping: dict[Any, Any]) -> Iterator[tuple[Any, Any]]:
    for key, item in mapping.items():
        is_plain = isinstance(key, str | int | None)
        yield (key, item) if is_plain else ("$unreadable", type(key).__qualname__)


def _converted_or_named(value: Any) -> Any:
    try:
        return convert(value)
    except Exception:
        return _named_by_type(value)


def _named_by_type(value: object) -> dict[str, str]:
    return {"$unreadable": type(value).__qualname__}
