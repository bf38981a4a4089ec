"""Finds the one method by which an agent's run starts."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

from .._adapters._proxy import unguarded
from .._control import AgentControl, Mode, Snapshot
from .._errors import AdapterUnsupportedError
from .._guards import Guarded, guard_agent_method


def entry_of(agent: object, names: Sequence[str]) -> tuple[str, Callable[..., Any]]:
    """Returns the first of the named methods that the agent has."""
    for name in names:
        if callable(method := getattr(agent, name, None)):
            if inspect.isasyncgenfunction(method) or inspect.isgeneratorfunction(method):
                raise unguarded(f"{name}(), which streams,")
            return name, method
    raise AdapterUnsupportedError(f"{type(agent).__qualname__} has no method {' or '.join(names)}")


def guard_entry(
    control: AgentControl, name: str, method: Callable[..., Any], snapshot: Snapshot, mode: Mode
) -> Guarded:
    """Guards a function as `guard_agent_method` guards a method."""
    holder = SimpleNamespace(**{name: method})
    guarded: Guarded = getattr(
        guard_agent_method(control, holder, name, snapshot=snapshot, mode=mode), name
    )
    return guarded
