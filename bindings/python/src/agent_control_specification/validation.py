"""Checks manifests and Rego without loading them, with the code of `acs validate`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass

from ._library import AgentControlError, operate
from ._runtime import manifest_text
from ._types import JsonObject, JsonValue, items_of, optional, required

__all__ = [
    "ArtifactValidationResult",
    "ValidationDiagnostic",
    "parse_manifest",
    "validate_acs_artifacts",
    "validate_acs_manifest",
    "validate_manifest",
    "validate_manifest_overlay",
]


@dataclass(frozen=True)
class ValidationDiagnostic:
    """One problem. `component` is "manifest" or "rego"."""

    component: str
    code: str
    message: str
    source: str
    path: str | None = None
    line: int | None = None
    column: int | None = None
    snippet: str | None = None

    @classmethod
    def from_mapping(cls, value: Mapping[str, JsonValue]) -> ValidationDiagnostic:
        return cls(
            required(value, "component", str),
            required(value, "code", str),
            required(value, "message", str),
            required(value, "source", str),
            optional(value, "path", str),
            optional(value, "line", int),
            optional(value, "column", int),
            optional(value, "snippet", str),
        )

    def to_dict(self) -> JsonObject:
        return asdict(self)


@dataclass(frozen=True)
class ArtifactValidationResult:
    """`warnings` are likely mistakes that the runtime would still load."""

    valid: bool
    diagnostics: tuple[ValidationDiagnostic, ...]
    warnings: tuple[ValidationDiagnostic, ...] = ()

    @classmethod
    def from_mapping(cls, value: Mapping[str, JsonValue]) -> ArtifactValidationResult:
        valid = required(value, "valid", bool)
        diagnostics, warnings = (
            tuple(map(ValidationDiagnostic.from_mapping, items_of(value, name, dict)))
            for name in ("diagnostics", "warnings")
        )
        return cls(valid, diagnostics, warnings)

    def to_dict(self) -> JsonObject:
        members = {"valid": self.valid, "diagnostics": list(map(asdict, self.diagnostics))}
        return members | ({"warnings": list(map(asdict, self.warnings))} if self.warnings else {})


def validate_acs_manifest(manifest: str | bytes) -> ArtifactValidationResult:
    """Reports every problem in a manifest's text."""
    return _validate(manifest, {})


def validate_acs_artifacts(
    manifest: str | bytes, rego: str | Mapping[str, str], *, opa_path: str | None = None
) -> ArtifactValidationResult:
    """Reports every problem in a manifest and its Rego. `opa_path` is accepted and unused."""
    return _validate(manifest, {"rego": _modules(rego)})


def parse_manifest(manifest: str | bytes) -> JsonValue:
    """Returns a manifest's data as the runtime reads it, or raises a RuntimeError."""
    return operate("parse_manifest", {"manifest": manifest_text(manifest)})["manifest"]


def validate_manifest(manifest: str | bytes) -> None:
    """Raises a RuntimeError that lists a whole manifest's problems."""
    operate("check_manifest", {"manifest": manifest_text(manifest)})


def validate_manifest_overlay(manifest: str | bytes) -> None:
    """Like `validate_manifest`, for a part that other manifests will complete."""
    operate("check_manifest", {"manifest": manifest_text(manifest), "overlay": True})


def _text(given: object) -> str | bool:
    """False stands for a value of any other type, which the library then reports."""
    if isinstance(given, bytes):
        return given.decode(errors="surrogateescape")
    return given if isinstance(given, str) else False


def _modules(rego: object) -> JsonValue:
    if isinstance(rego, str):
        return {"policy.rego": rego}
    if isinstance(rego, Mapping) and all(isinstance(name, str) for name in rego):
        return {name: _text(source) for name, source in rego.items()}
    return False


def _validate(manifest: object, more: JsonObject) -> ArtifactValidationResult:
    try:
        text = manifest_text(manifest) if isinstance(manifest, Mapping) else _text(manifest)
        answer = operate("validate", {"manifest": text, **more})
    except AgentControlError as error:
        if isinstance(error.__cause__, OSError):  # The library is missing: no fault of the text.
            raise
        problem = ValidationDiagnostic("manifest", "manifest_parse_error", str(error), "manifest")
        return ArtifactValidationResult(False, (problem,))
    return ArtifactValidationResult.from_mapping(answer)
