"""`AgentControl`: evaluation, enforcement and the flows built on them."""

from __future__ import annotations

import copy
import os
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any, Literal, Self, TypedDict, Unpack

from ._approvals import Approvals
from ._client import DescribedClient, Manifest, NativeRuntimeClient, operate_in_process
from ._flow import LIFE, RUN, TOOL, Flow, blocking_on_error, merged, tool_call, unchanged
from ._labels import LabelTracker
from ._library import encode_arguments
from ._protocols import (
    AnnotatorDispatcher,
    ApprovalResolver,
    Execute,
    PolicyDispatcher,
    RuntimeClient,
    RuntimeOptions,
)
from ._results import InterventionPointResult, ResumeResult, RunResult, ToolRunResult, refusal
from ._resume import resume
from ._telemetry import TelemetrySink, as_sink, report
from ._types import (
    ApprovalResolution,
    EnforcementMode,
    InterventionPoint,
    InterventionPointRequest,
    JsonObject,
    JsonValue,
)

Snapshot = Mapping[str, JsonValue]
Mode = EnforcementMode | str
ENFORCE = EnforcementMode.ENFORCE


class _ControlOptions(TypedDict, total=False):
    approval_resolver: ApprovalResolver | None
    telemetry_sink: TelemetrySink | Sequence[TelemetrySink] | None
    approval_resolvers: Mapping[str, ApprovalResolver] | None
    allow_on_approval_timeout: bool
    unbound_points: Literal["block", "skip"]
    label_tracker: LabelTracker | None


class HostOptions(_ControlOptions, RuntimeOptions, total=False):
    """The keyword arguments of `AgentControl`'s loaders."""

    perf_telemetry: int


class _UrlOptions(HostOptions, total=False):
    max_url_bytes: int | None
    url_timeout_ms: int | None
    max_url_redirects: int | None


@dataclass
class GuardedSession:
    """The agent as startup let it through, and the summary that shutdown will judge."""

    agent: JsonValue = None
    summary: JsonValue = field(default_factory=dict)


class AgentControl:
    """Asks a runtime for verdicts and obeys them. Threads and event loops may share it."""

    def __init__(
        self,
        runtime_client: RuntimeClient,
        *,
        approval_resolver: ApprovalResolver | None = None,
        telemetry_sink: TelemetrySink | Sequence[TelemetrySink] | None = None,
        approval_resolvers: Mapping[str, ApprovalResolver] | None = None,
        allow_on_approval_timeout: bool = False,
        unbound_points: Literal["block", "skip"] = "block",
        label_tracker: LabelTracker | None = None,
    ) -> None:
        if unbound_points not in ("block", "skip"):
            raise ValueError('unbound_points must be "block" or "skip"')
        if not isinstance(allow_on_approval_timeout, bool):
            raise TypeError("allow_on_approval_timeout must be True or False")
        self._client = runtime_client
        self._approvals = Approvals(
            approval_resolver, dict(approval_resolvers or {}), allow_on_approval_timeout
        )
        self._sink = as_sink(telemetry_sink)
        self._unbound_points = unbound_points
        self._label_tracker = label_tracker
        # The shortcuts below must not bypass an evaluation that the host has replaced.
        evaluate = getattr(runtime_client, "evaluate_intervention_point", None)
        is_ours = (
            isinstance(runtime_client, DescribedClient)
            and getattr(evaluate, "__func__", None) is DescribedClient.evaluate_intervention_point
        )
        self._direct: Any = runtime_client if is_ours else None
        self._native = self._direct if isinstance(self._direct, NativeRuntimeClient) else None

    @classmethod
    def from_native(
        cls,
        manifest: Manifest,
        annotator_dispatcher: AnnotatorDispatcher | None = None,
        policy_dispatcher: PolicyDispatcher | None = None,
        **options: Unpack[HostOptions],
    ) -> Self:
        """Loads a manifest given as a mapping, or as YAML or JSON text."""
        arguments = (manifest, annotator_dispatcher, policy_dispatcher)
        return cls._load(NativeRuntimeClient, arguments, options)

    @classmethod
    def from_path(
        cls,
        path: str | os.PathLike[str],
        annotator_dispatcher: AnnotatorDispatcher | None = None,
        policy_dispatcher: PolicyDispatcher | None = None,
        **options: Unpack[HostOptions],
    ) -> Self:
        """Loads a manifest file, with what it extends and its policies."""
        arguments = (path, annotator_dispatcher, policy_dispatcher)
        return cls._load(NativeRuntimeClient.from_path, arguments, options)

    @classmethod
    def from_url(
        cls,
        url: str,
        sha256: str | None = None,
        annotator_dispatcher: AnnotatorDispatcher | None = None,
        policy_dispatcher: PolicyDispatcher | None = None,
        **options: Unpack[_UrlOptions],
    ) -> Self:
        """Loads a manifest over HTTPS, pinned to `sha256` if that is given."""
        arguments = (url, sha256, annotator_dispatcher, policy_dispatcher)
        return cls._load(NativeRuntimeClient.from_url, arguments, options)

    @classmethod
    def from_manifest_chain(
        cls,
        manifests: Sequence[Manifest],
        annotator_dispatcher: AnnotatorDispatcher | None = None,
        policy_dispatcher: PolicyDispatcher | None = None,
        **options: Unpack[HostOptions],
    ) -> Self:
        """Merges manifest texts in order, by the rules of `extends`."""
        arguments = (manifests, annotator_dispatcher, policy_dispatcher)
        return cls._load(NativeRuntimeClient.from_manifest_chain, arguments, options)

    @classmethod
    def _load(
        cls, load: Callable[..., RuntimeClient], arguments: Sequence[Any], given: Mapping[str, Any]
    ) -> Self:
        options = dict(given)
        own = {name: options.pop(name) for name in given if name in _ControlOptions.__annotations__}
        return cls(load(*arguments, **options), **own)

    @property
    def runtime_client(self) -> RuntimeClient:
        return self._client

    def with_label_tracker(self, label_tracker: LabelTracker) -> Self:
        """Returns a control for one conversation. It shares this one's runtime and settings."""
        view = copy.copy(self)
        view._label_tracker = label_tracker
        return view

    async def evaluate_intervention_point(
        self, intervention_point: InterventionPoint | str, snapshot: Snapshot, mode: Mode = ENFORCE
    ) -> InterventionPointResult:
        """Returns a result without enforcing it. Any failure is a result that denies."""
        mode = mode or ""  # The library would take None for the default.
        request = {"intervention_point": intervention_point, "mode": mode, "snapshot": snapshot}
        if self._sink is None and self._native is not None:
            progress = self._native._start(request)
            return progress if isinstance(progress, InterventionPointResult) else await progress
        started = time.perf_counter()
        result = await self._ask_client(request)
        await self._report(intervention_point, mode, result, (time.perf_counter() - started) * 1000)
        return result

    async def enforce(
        self,
        intervention_point: InterventionPoint | str,
        result: InterventionPointResult,
        mode: Mode,
        *,
        approval_resolver: ApprovalResolver | None = None,
    ) -> None:
        """Raises unless the result permits the action or its escalation is approved."""
        point = InterventionPoint(intervention_point)
        flow = Flow(self, [point], None, mode, approval_resolver)
        if flow.enforcing:
            with blocking_on_error(point):
                await flow.obey(point, result, unchanged)

    async def run(
        self,
        input_value: JsonValue,
        execute: Execute,
        *,
        snapshot: Snapshot | None = None,
        mode: Mode = ENFORCE,
        approval_resolver: ApprovalResolver | None = None,
    ) -> RunResult:
        """Guards `execute(input_value)` at `input` and `output`."""
        flow = Flow(self, RUN, snapshot, mode, approval_resolver)
        return RunResult(*await flow.around(input_value, execute))

    async def run_tool(
        self,
        tool_name: str,
        args: JsonValue,
        execute: Execute,
        *,
        tool_call_id: str | None = None,
        snapshot: Snapshot | None = None,
        mode: Mode = ENFORCE,
        approval_resolver: ApprovalResolver | None = None,
    ) -> ToolRunResult:
        """Guards `execute(args)` at `pre_tool_call` and `post_tool_call`."""
        flow = Flow(self, TOOL, snapshot, mode, approval_resolver)
        flow.snapshot["tool_call"] = tool_call(tool_name, tool_call_id)
        return ToolRunResult(*await flow.around(args, execute))

    def protect_tool(
        self,
        tool_name: str,
        execute: Execute,
        *,
        snapshot: Snapshot | None = None,
        mode: Mode = ENFORCE,
        approval_resolver: ApprovalResolver | None = None,
    ) -> Callable[..., Awaitable[ToolRunResult]]:
        """Returns an async `(args, *, tool_call_id, snapshot)` that calls `run_tool`."""
        defaults, mode = merged(snapshot), EnforcementMode(mode)

        async def protected(
            args: JsonValue, *, tool_call_id: str | None = None, snapshot: Snapshot | None = None
        ) -> ToolRunResult:
            return await self.run_tool(
                tool_name,
                args,
                execute,
                tool_call_id=tool_call_id,
                snapshot=merged(defaults, snapshot),
                mode=mode,
                approval_resolver=approval_resolver,
            )

        return protected

    async def agent_startup(
        self,
        agent: JsonValue,
        *,
        snapshot: Snapshot | None = None,
        mode: Mode = ENFORCE,
        approval_resolver: ApprovalResolver | None = None,
    ) -> InterventionPointResult:
        point = InterventionPoint.AGENT_STARTUP
        return (await Flow(self, [point], snapshot, mode, approval_resolver).judge(point, agent))[1]

    async def agent_shutdown(
        self,
        summary: JsonValue,
        *,
        snapshot: Snapshot | None = None,
        mode: Mode = ENFORCE,
        approval_resolver: ApprovalResolver | None = None,
    ) -> InterventionPointResult:
        point = InterventionPoint.AGENT_SHUTDOWN
        flow = Flow(self, [point], snapshot, mode, approval_resolver)
        return (await flow.judge(point, summary))[1]

    @asynccontextmanager
    async def guard_session(
        self,
        agent: JsonValue,
        *,
        snapshot: Snapshot | None = None,
        mode: Mode = ENFORCE,
        approval_resolver: ApprovalResolver | None = None,
    ) -> AsyncIterator[GuardedSession]:
        """Guards a block at `agent_startup` and, unless it raises, at `agent_shutdown`."""
        flow = Flow(self, LIFE, snapshot, mode, approval_resolver)
        session = GuardedSession((await flow.judge(InterventionPoint.AGENT_STARTUP, agent))[0])
        yield session
        flow.snapshot = merged(snapshot)
        session.summary, _ = await flow.judge(InterventionPoint.AGENT_SHUTDOWN, session.summary)

    async def resume(
        self,
        record: Mapping[str, JsonValue],
        resolution: ApprovalResolution,
        execute: Execute | None = None,
        *,
        approval_resolver: ApprovalResolver | None = None,
    ) -> ResumeResult:
        """Continues from an `AgentControlSuspended.record`, in any process.

        A record from before an action needs `execute`, whose outcome is then judged. One
        from after it gives that outcome and runs nothing. Single use is the host's job.
        """
        return await resume(self, record, resolution, execute, approval_resolver)

    async def _ask_client(self, request: JsonObject) -> InterventionPointResult:
        if self._direct is not None:
            request["telemetry"] = self._sink is not None
            result: InterventionPointResult = await self._direct._evaluate(request)
            return result
        point, snapshot = request["intervention_point"], request["snapshot"]
        if request["mode"] not in list(EnforcementMode):
            return refusal("request_invalid", 'mode must be "enforce" or "evaluate_only"')
        if not isinstance(snapshot, Mapping):
            return refusal("request_invalid", "the snapshot must be a mapping")
        if point in list(InterventionPoint):
            point = InterventionPoint(point)
        return await self._client.evaluate_intervention_point(
            InterventionPointRequest(point, dict(snapshot), EnforcementMode(request["mode"]))
        )

    async def _describe(self) -> JsonObject:
        return await self._client._describe() if isinstance(self._client, DescribedClient) else {}

    async def _operate(
        self, name: str, arguments: Mapping[str, object], /, **encoded: bytes | None
    ) -> JsonObject:
        """Runs a host operation where the runtime is: on its server, or else in this process."""
        client = self._client
        run = client._operate if isinstance(client, DescribedClient) else operate_in_process
        return await run(name, encode_arguments(name, arguments, encoded))

    def _may_wait(self, point: object) -> bool:
        """Whether an evaluation can give up the event loop before it ends."""
        evaluate = getattr(self.evaluate_intervention_point, "__func__", None)
        if self._native is None or evaluate is not AgentControl.evaluate_intervention_point:
            return True
        return not isinstance(point, str) or point in self._native._waiting_points

    async def _report(
        self,
        point: object,
        mode: object,
        result: InterventionPointResult,
        duration_ms: float | None = None,
    ) -> None:
        if self._sink is not None:
            await report(self._sink, self._client, self._operate, point, mode, result, duration_ms)
