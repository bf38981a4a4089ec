"""Azure AI Foundry's agents, whose loop is in the service. Only function tools run here."""

from __future__ import annotations

import asyncio
import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

from .._adapters._guard import control_and_target, tool_error_text
from .._adapters._proxy import restricted, unguarded
from .._concurrency import call_host
from .._control import ENFORCE, AgentControl, Mode, Snapshot
from .._errors import AdapterUnsupportedError, AgentControlBlocked, AgentControlInterruption
from .._flow import merged
from .._generated import EnforcementMode
from .._json import encode
from .._protocols import ApprovalResolver
from .._types import JsonObject, JsonValue
from ._tool_calls import defaults_of, parsed_arguments

Client = TypeVar("Client")

# None of these runs a function or submits its output.
_HARMLESS = (
    *("close", "create_agent", "delete_agent", "get_agent", "list_agents", "update_agent"),
    *("runs.cancel", "runs.create", "runs.get", "runs.list", "runs.update", "run_steps"),
    *("threads", "messages", "files", "vector_stores", "vector_store_files"),
    "vector_store_file_batches",
)
_WORKING = ("queued", "in_progress", "cancelling")


def guard_foundry_agent(
    control_or_client: AgentControl | Client,
    client: Client | None = None,
    *,
    tools: Mapping[str, Callable[..., Any]],
    control: AgentControl | None = None,
    snapshot: Snapshot | None = None,
    mode: Mode = ENFORCE,
    approval_resolver: ApprovalResolver | None = None,
) -> Client:
    """Gives a sync or async `AgentsClient` two async methods that run `tools` under the policy.

    They are `create_thread_and_run` and `run_until_complete`. The client's own ways to run
    a function or submit its output are refused.
    """
    chosen, target = control_and_target(control_or_client, client, control)
    if not isinstance(tools, Mapping) or not tools or not all(map(callable, tools.values())):
        raise AdapterUnsupportedError("tools must map at least one name to its function")
    if not callable(getattr(getattr(target, "runs", None), "submit_tool_outputs", None)):
        raise AdapterUnsupportedError(f"{type(target).__qualname__} is not an AgentsClient")
    runs = _Runs(
        chosen, target, dict(tools), merged(snapshot), EnforcementMode(mode), approval_resolver
    )
    routes = {name: getattr(runs, name) for name in ("create_thread_and_run", "run_until_complete")}
    guarded: Client = restricted(target, routes, _HARMLESS)
    return guarded


guard_azure_ai_agents = guard_foundry_agent


@dataclass
class _Runs:
    control: AgentControl
    client: Any
    tools: Mapping[str, Callable[..., Any]]
    snapshot: JsonObject
    mode: EnforcementMode
    resolver: ApprovalResolver | None
    # By run and call, so that going on after a suspension or a failed request repeats no tool.
    unsent: dict[tuple[str, str], str] = field(default_factory=dict)

    async def create_thread_and_run(
        self,
        agent_id: str,
        *,
        content: JsonValue = None,
        role: str = "user",
        thread_id: str | None = None,
        poll_interval: float = 0.5,
        max_rounds: int = 100,
        snapshot: Snapshot | None = None,
        approval_resolver: ApprovalResolver | None = None,
        **run_kwargs: Any,
    ) -> Any:
        """Adds `content` to a thread, by default a new one, and runs the agent to its end."""
        client, given = self.client, merged(snapshot, {"agent_id": agent_id})
        if thread_id is None:
            thread_id = (await _ask(client.threads.create)).id
        if content is not None:
            await _ask(client.messages.create, thread_id=thread_id, role=role, content=content)
        run = await _ask(client.runs.create, thread_id, agent_id=agent_id, **run_kwargs)
        return await self._finish(
            thread_id, run, poll_interval, max_rounds, given, approval_resolver
        )

    async def run_until_complete(
        self,
        thread_id: str,
        run_id: str,
        *,
        poll_interval: float = 0.5,
        max_rounds: int = 100,
        snapshot: Snapshot | None = None,
        approval_resolver: ApprovalResolver | None = None,
    ) -> Any:
        """Answers up to `max_rounds` rounds of tool calls, and returns the run once it ends."""
        run = await _ask(self.client.runs.get, thread_id=thread_id, run_id=run_id)
        return await self._finish(
            thread_id, run, poll_interval, max_rounds, snapshot, approval_resolver
        )

    async def _finish(
        self,
        thread_id: str,
        run: Any,
        poll_interval: float,
        rounds: int,
        snapshot: Snapshot | None,
        resolver: ApprovalResolver | None,
    ) -> Any:
        ids = {"thread_id": thread_id, "run_id": run.id}
        agent = {"agent_id": run.agent_id} if getattr(run, "agent_id", None) else {}
        snapshot = merged(self.snapshot, snapshot, ids, agent)
        while run.status in (*_WORKING, "requires_action"):
            if run.status in _WORKING:
                await asyncio.sleep(poll_interval)
                run = await _ask(self.client.runs.get, **ids)
                continue
            if (rounds := rounds - 1) < 0:
                raise AdapterUnsupportedError("the run asks for tools more than max_rounds times")
            calls = {(run.id, call.id): call for call in _function_calls(run)}
            for key, call in calls.items():
                if key not in self.unsent:
                    self.unsent[key] = await self._answer(call, snapshot, resolver or self.resolver)
            outputs = [{"tool_call_id": key[1], "output": self.unsent[key]} for key in calls]
            run = await _ask(self.client.runs.submit_tool_outputs, **ids, tool_outputs=outputs)
            for key in calls:
                self.unsent.pop(key, None)
        return run

    async def _answer(
        self, call: Any, snapshot: Snapshot, resolver: ApprovalResolver | None
    ) -> str:
        name, arguments = call.function.name, parsed_arguments(call.function.arguments)
        if name not in self.tools:
            return _blocked("requires_action", "there is no such tool")
        if arguments is None:
            return _blocked("requires_action", "the arguments are not a JSON object")
        tool = self.tools[name]
        try:
            done = await self.control.run_tool(
                name,
                defaults_of(tool) | arguments,
                lambda judged: tool(**judged),
                tool_call_id=call.id,
                snapshot=snapshot,
                mode=self.mode,
                approval_resolver=resolver,
            )
            return done.value if isinstance(done.value, str) else encode(done.value).decode()
        except AgentControlBlocked as block:
            point, reason = block.intervention_point.value, block.result.verdict.reason
            return _blocked(point, reason, message=tool_error_text(block))
        except AgentControlInterruption:
            raise
        except Exception as error:  # No policy has seen its text, so the model gets only its class.
            return encode({"agent_control": "error", "error": type(error).__name__}).decode()


async def _ask(method: Callable[..., Any], *args: Any, **keywords: Any) -> Any:
    """Calls the client. A sync one gets a thread, since it would stall the event loop."""
    return (await call_host(functools.partial(method, *args, **keywords), timeout=None)).unwrap()


def _function_calls(run: Any) -> list[Any]:
    required = getattr(run.required_action, "submit_tool_outputs", None)
    calls = list(getattr(required, "tool_calls", None) or ())
    if not calls or not all(getattr(call, "function", None) for call in calls):
        raise unguarded("a required action other than function calls")
    return calls


def _blocked(point: str, reason: str | None, **more: str) -> str:
    members = {"agent_control": "blocked", "intervention_point": point, "reason": reason}
    return encode(members | more).decode()
