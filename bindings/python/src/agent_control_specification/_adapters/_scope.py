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
from .._flow import Flow, merged
from .._generated import FLOWS
from ._guard import Guard

Guards = tuple[Guard, ...]

_active: ContextVar[Mapping[str, Guards]] = ContextVar("agent_control_scope")
_hooked: set[tuple[object, str]] = set()
_hooking = threading.Lock()


def guards_for(kind: str, own: Guards = ()) -> Guards:
    """Returns the guards of the runs around this call, and then the called object's own."""
    return functools.reduce(_joined, own, _active.get({}).get(kind, ()))


def _joined(outer: Guards, inner: Guard) -> Guards:
    """A control that guards both a run and something in it judges each action once."""
    if outer and (last := outer[-1]).control is inner.control and last.mode is inner.mode:
        snapshot = merged(last.snapshot, inner.snapshot)
        reports = last.reports_blocked_tools or inner.reports_blocked_tools
        resolver = inner.resolver or last.resolver
        return (*outer[:-1], Guard(inner.control, snapshot, inner.mode, resolver, reports))
    return (*outer, inner)


@asynccontextmanager
async def guarded_run(guard: Guard, run: Flow) -> AsyncIterator[None]:
    """Guards the model and tool calls in a block, if the manifest binds a point of theirs."""
    bound = await run.bound_points()
    scope = {
        kind: guards_for(kind, (guard,) if any(point in bound for point, _ in FLOWS[kind]) else ())
        for kind in ("model", "tool")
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
