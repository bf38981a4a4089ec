"""Tells a framework's own code that it is running inside a guarded run.

Agents reach tools through closures, subgraphs and handoffs, which no wrapper around the
agent can see. So the few functions that all those calls pass through get a hook, which
does nothing outside a guarded run.
"""

from __future__ import annotations

import functools
import threading
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from contextvars import ContextVar
from typing import Any

from .._errors import AdapterUnsupportedError
from .._flow import MODEL, TOOL, merged
from ._guard import Guard, Passage, Points

Guards = tuple[Guard, ...]

_active: ContextVar[Mapping[Points, Guards]] = ContextVar("agent_control_scope")
_hooked: set[tuple[object, str]] = set()
_hooking = threading.Lock()


def guards_for(points: Points, own: Guards = ()) -> Guards:
    """Returns the guards of the runs around this call, and then the called object's own."""
    return functools.reduce(_joined, own, _active.get({}).get(points, ()))


def _joined(outer: Guards, inner: Guard) -> Guards:
    """A control that guards both a run and something in it judges each action once."""
    if outer and (last := outer[-1]).control is inner.control and last.mode is inner.mode:
        snapshot = merged(last.snapshot, inner.snapshot)
        reports = last.reports_blocked_tools or inner.reports_blocked_tools
        resolver = inner.resolver or last.resolver
        return (*outer[:-1], Guard(inner.control, snapshot, inner.mode, resolver, reports))
    return (*outer, inner)


@asynccontextmanager
async def guarded_run(guard: Guard, run: Passage) -> AsyncIterator[None]:
    """Guards the model and tool calls in a block, if the manifest binds a point of theirs."""
    bound = run.flows[0].description.get("points", (*MODEL, *TOOL))
    scope: dict[Points, Guards] = {
        points: guards_for(points, (guard,) if any(point in bound for point in points) else ())
        for points in (MODEL, TOOL)
    }
    token = _active.set(scope)
    try:
        yield
    finally:
        _active.reset(token)


def hook(owner: object, name: str, wrap: Callable[[Any], Any]) -> None:
    """Replaces a framework's function with `wrap(function)`, once."""
    with _hooking:
        if (owner, name) in _hooked:
            return
        if (original := getattr(owner, name, None)) is None:
            raise AdapterUnsupportedError(
                f"this version of the framework has no {getattr(owner, '__name__', '')}.{name}, "
                "so its calls cannot be guarded; docs/python-adapters.md lists the tested versions"
            )
        setattr(owner, name, functools.wraps(original)(wrap(original)))
        _hooked.add((owner, name))
