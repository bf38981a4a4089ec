"""The API of the ACS 0.4 SDK, on libacs. docs/acs-0.4.md describes it."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

try:
    import agent_hooks  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "agent_control_spec needs the package agent-hooks-sdk, which is libacs's extra "
        '"agent-hooks". Install it with: pip install "agent-hooks-sdk>=0.1.0b2"',
        name=error.name,
    ) from error

from ._async import AsyncAcsInterceptor, AsyncAcsLoopMismatchError, Saturation, Scope
from ._engine import PERF_TELEMETRY_LEVELS
from ._generated import LIMITS
from ._manifests import (
    merge_manifests,
    parse_manifest,
    supported_manifest_versions,
    validate_artifacts,
    validate_manifest,
    validate_manifest_detailed,
    validate_manifest_file,
)
from ._native import ManifestInvalidError
from ._policy import AcsInterceptor, ActivatedPolicy
from ._stream import StreamSession

__version__ = "0.4.0b1"
"""The version of Microsoft's SDK whose API this is."""

DEFAULT_LIMITS: Mapping[str, int] = MappingProxyType(LIMITS)

ArtifactDiagnostic = Mapping[str, Any]
RegoBundle = Mapping[str, Any]
TelemetryEvent = Mapping[str, Any]
ValidationDiagnostic = Mapping[str, Any]

__all__ = [
    "DEFAULT_LIMITS",
    "PERF_TELEMETRY_LEVELS",
    "AcsInterceptor",
    "ActivatedPolicy",
    "ArtifactDiagnostic",
    "AsyncAcsInterceptor",
    "AsyncAcsLoopMismatchError",
    "ManifestInvalidError",
    "RegoBundle",
    "Saturation",
    "Scope",
    "StreamSession",
    "TelemetryEvent",
    "ValidationDiagnostic",
    "__version__",
    "merge_manifests",
    "parse_manifest",
    "supported_manifest_versions",
    "validate_artifacts",
    "validate_manifest",
    "validate_manifest_detailed",
    "validate_manifest_file",
]
