"""What a host can plug in."""

from __future__ import annotations

import os
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, Literal, Protocol, TypeAlias, TypedDict, runtime_checkable

from ._generated import ApprovalOutcome, InterventionPoint, Limits
from ._results import InterventionPointResult
from ._types import ApprovalResolution, InterventionPointRequest, JsonObject, JsonValue

_Answer: TypeAlias = ApprovalResolution | ApprovalOutcome

ApprovalResolver: TypeAlias = Callable[
    [InterventionPoint, InterventionPointResult], _Answer | Awaitable[_Answer]
]
"""Answers an escalation. A bare outcome stands for the action that was judged."""

Execute: TypeAlias = Callable[[Any], Any]
"""The guarded action, sync or async."""


@runtime_checkable
class AnnotatorDispatcher(Protocol):
    """Answers the manifest's annotators in place of the bundled ones. Sync or async."""

    def dispatch(
        self,
        annotator_name: str,
        annotator_config: JsonObject,
        preliminary_policy_input: JsonObject,
        /,
    ) -> JsonValue: ...


@runtime_checkable
class PolicyDispatcher(Protocol):
    """Gives a verdict's JSON form in place of the built-in engines. Sync or async."""

    def evaluate(self, invocation: JsonObject, /) -> JsonValue: ...


@runtime_checkable
class RuntimeClient(Protocol):
    """Decides requests for an `AgentControl`."""

    async def evaluate_intervention_point(
        self, request: InterventionPointRequest, /
    ) -> InterventionPointResult: ...


class StreamOptions(TypedDict, total=False):
    """When a stream's text leaves. Sizes are in code points, and None selects the default."""

    stream_release: Literal["whole", "incremental"] | None
    stream_holdback: int | None
    stream_annotator_step: int | None


class RuntimeOptions(Limits, total=False):
    """The host options of docs/reference/options.md."""

    dispatch_types: Sequence[str]
    concurrent_annotators: bool
    strict_builtin_errors: bool
    disable_fast_paths: bool
    allow_builtins: Sequence[str]
    modules: Mapping[str, str]
    data: Mapping[str, JsonValue]
    bundle_verification: Mapping[str, str]
    session_store: str | os.PathLike[str]
    audit_log: str | os.PathLike[str] | Callable[[JsonObject], object]
    record: str | os.PathLike[str]
    audit_required: bool
    audit_attributes: Mapping[str, str]
