"""CrewAI's crews."""

from __future__ import annotations

import functools
from typing import Any, TypeVar

from .._adapters._guard import control_and_target
from .._adapters._proxy import restricted, unguarded
from .._arguments import argument_namer
from .._concurrency import call_host
from .._control import ENFORCE, AgentControl, Mode, Snapshot
from .._flow import merged
from .._guards import SNAPSHOT_KEYWORD
from ._entry import entry_of, guard_entry

Crew = TypeVar("Crew")

_ENTRIES = ("akickoff", "kickoff", "a_kickoff")
_HARMLESS = ("calculate_usage_metrics", "fetch_inputs", "id", "reset_memories")
# The crew would run on content that these only point to.
_UNSEEN = ("input_files", "from_checkpoint", "restore_from_state_id")


def guard_crewai_crew(
    control_or_crew: AgentControl | Crew,
    crew: Crew | None = None,
    *,
    control: AgentControl | None = None,
    method_name: str | None = None,
    snapshot: Snapshot | None = None,
    mode: Mode = ENFORCE,
) -> Crew:
    """Guards a crew's `akickoff` at `input` and `output`, and refuses its other runs."""
    chosen, target = control_and_target(control_or_crew, crew, control)
    name, method = entry_of(target, [method_name] if method_name else _ENTRIES)
    named = argument_namer(method)

    @functools.wraps(method, updated=())
    async def start(*args: Any, **keywords: Any) -> Any:
        if getattr(target, "stream", None) is True:
            raise unguarded("a crew with stream=True")
        arguments = named(args, keywords)
        for parameter in _UNSEEN:
            if arguments.get(parameter):
                raise unguarded(f"a kickoff with {parameter}")
        # CrewAI's sync kickoff refuses to run in an event loop's thread.
        call = functools.partial(method, *args, **keywords)
        return (await call_host(call, timeout=None)).unwrap()

    judged = guard_entry(chosen, name, start, merged(snapshot), mode)

    async def kickoff(*args: Any, **keywords: Any) -> Any:
        if not args and keywords.keys() <= {SNAPSHOT_KEYWORD}:
            keywords |= {key: value for key, value in named((), {}).items() if key == "inputs"}
        return await judged(*args, **keywords)

    guarded: Crew = restricted(target, {name: kickoff}, _HARMLESS)
    return guarded
