"""Tells a framework's own code that it is running inside a guarded run.

Agents reach tools through closures, subgraphs and handoffs, which no wrapper around the
agent can see. So what all those calls pass through asks here, and does nothing outside
a guarded run.
"""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any

from .._flow import merged
from ._guard import Guard
from ._run import Run
from ._versions import unsupported

Guards = tuple[Guard, ...]


@dataclass
class Scope:
    guards: Mapping[str, Guards] = field(default_factory=dict)
    """Those of all the runs around, for a model and for a tool."""
    speaker: Run | None = None
    """The run whose output a model's text is, if it is judged as the model gives it."""
    notes: dict[object, Any] = field(default_factory=dict)
    """What one hook of the run leaves for another."""


_active: ContextVar[Scope] = ContextVar("agent_control_scope")
_hooked: set[tuple[object, str]] = set()
_hooking = threading.Lock()


def current_scope() -> Scope:
    return _active.get(None) or Scope()


def guards_for(kind: str, own: Guards = ()) -> Guards:
    """Returns the guards of the runs around this call, and then the called object's own."""
    return functools.reduce(_joined, own, current_scope().guards.get(kind, ()))


def _joined(outer: Guards, inner: Guard) -> Guards:
    """A control that guards both a run and something in it judges each action once."""
    if not outer or (last := outer[-1]).mode is not inner.mode:
        return (*outer, inner)
    is_same = (last.origin or last.control) is (inner.origin or inner.control)
    if not is_same or (
        inner.origin and last.origin and inner.control._session != last.control._session
    ):
        return (*outer, inner)
    joined = replace(
        inner if inner.origin else last,
        snapshot=merged(last.snapshot, inner.snapshot),
        resolver=inner.resolver or last.resolver,
        reports_blocked_tools=last.reports_blocked_tools or inner.reports_blocked_tools,
        pauses=last.pauses or inner.pauses,
        stops=last.stops,
    )
    return (*outer[:-1], joined)


def scope_of(run: Run, *, speaks: bool = False) -> Scope:
    guards = {kind: guards_for(kind, run._guards[kind]) for kind in ("model", "tool")}
    return Scope(guards, run if speaks else None)


@contextmanager
def inside(scope: Scope) -> Iterator[None]:
    token = _active.set(scope)
    try:
        yield
    finally:
        _active.reset(token)


def hook(package: str, owner: object, name: str, wrap: Callable[[Any], Any]) -> None:
    """Replaces a framework's function with `wrap(function)`, once."""
    with _hooking:
        if (owner, name) in _hooked:
            return
        if (original := getattr(owner, name, None)) is None:
            raise unsupported(package, f"has no {getattr(owner, '__name__', '')}.{name}")
        setattr(owner, name, functools.wraps(original)(wrap(original)))
        _hooked.add((owner, name))
