"""The arguments of a guarded function other than the one that is a point's value."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ._json import convert, encode

SUBJECT = object()
"""Stands in a call for the argument that is the point's value."""

ArgumentNamer = Callable[[Sequence[Any], Mapping[str, Any]], dict[str, Any]]


def argument_namer(function: Callable[..., Any]) -> ArgumentNamer:
    """Returns what names a call's arguments, so that a policy need not know how they came."""
    try:
        signature = inspect.signature(function)
    except (TypeError, ValueError):
        signature = inspect.Signature()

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
                    named = value | named
                else:
                    named[key] = value
        return {key: value for key, value in named.items() if value is not SUBJECT}

    return name


def _by_position(values: Sequence[Any], first: int) -> dict[str, Any]:
    return {str(position): value for position, value in enumerate(values, first)}


def written_arguments(arguments: Mapping[str, Any]) -> bytes:
    """Returns the `other_arguments` member of a request, after a comma."""
    if not arguments:
        return b""
    members = (b"%b:%b" % (encode(name), _written(value)) for name, value in arguments.items())
    return b',"other_arguments":{%b}' % b",".join(members)


def _written(argument: Any) -> bytes:
    try:
        return encode(argument, _converted_or_named)
    except Exception:
        return encode(_named_by_type(argument))


def _converted_or_named(value: Any) -> Any:
    try:
        return convert(value)
    except Exception:
        return _named_by_type(value)


def _named_by_type(value: object) -> dict[str, str]:
    return {"$unreadable": type(value).__qualname__}
