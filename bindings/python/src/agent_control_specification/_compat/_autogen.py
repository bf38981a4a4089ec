"""AutoGen's agents and teams."""

from __future__ import annotations

import functools
from typing import Any, TypeVar

from .._adapters._guard import control_and_target
from .._adapters._proxy import restricted
from .._control import ENFORCE, AgentControl, Mode, Snapshot
from .._flow import merged
from .._generated import EnforcementMode
from ._entry import entry_of, guard_entry

Agent = TypeVar("Agent")

_ENTRIES = ("a_run", "arun", "run", "a_initiate_chat", "initiate_chat", "achat")
# `save_state` and `load_state` are left out, because messages would pass them unjudged.
_HARMLESS = ("close", "on_pause", "on_reset", "on_resume", "pause", "reset", "resume")


def guard_autogen_agent(
    control_or_agent: AgentControl | Agent,
    agent: Agent | None = None,
    *,
    control: AgentControl | None = None,
    method_name: str | None = None,
    snapshot: Snapshot | None = None,
    mode: Mode = ENFORCE,
) -> Agent:
    """Guards an agent's or a team's `run` at `input` and `output`, and refuses its other runs."""
    chosen, target = control_and_target(control_or_agent, agent, control)
    name, method = entry_of(target, [method_name] if method_name else _ENTRIES)
    defaults, mode = merged(snapshot), EnforcementMode(mode)

    async def run(*args: Any, **keywords: Any) -> Any:
        start = method
        if "cancellation_token" in keywords:  # It has no JSON form, and is no part of the input.
            start = functools.partial(method, cancellation_token=keywords.pop("cancellation_token"))
        return await guard_entry(chosen, name, start, defaults, mode)(*args, **keywords)

    guarded: Agent = restricted(target, {name: run}, _HARMLESS)
    return guarded
