"""Arguments and errors on their way between the 0.4 API and the library."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any, NoReturn

from agent_control_specification._json import encode
from agent_control_specification._library import AgentControlError, operate_on

Limits = Mapping[str, int] | None
Bundles = Mapping[str, Mapping[str, Any]]


class ManifestInvalid(ValueError):
    """A manifest breaks the specification's rules."""


# The 0.4 SDK exports the class under this name, and its errors print the other.
ManifestInvalidError = ManifestInvalid


def plain_json(value: object) -> bytes:
    """Takes only what `json.dumps` does, so that the policy and the host read the same value."""
    return encode(value, _refuse)


def _refuse(value: object) -> NoReturn:
    raise TypeError(f"Object of type {type(value).__name__} is not JSON serializable")


def checked_text(given: object, name: str) -> str:
    if not isinstance(given, str):
        raise TypeError(f"{name} must be a str, not {type(given).__name__}")
    # This raises for half of a character.
    given.encode()
    return given


def checked_path(given: str | os.PathLike[str]) -> str:
    return checked_text(os.fspath(given), "the path")


def checked_limits(limits: Limits) -> dict[str, int] | None:
    if limits is not None and not isinstance(limits, Mapping):
        raise TypeError("limits must be a mapping, or None")
    return None if limits is None else dict(limits)


def translated(error: AgentControlError, invalid: type[ValueError] = ManifestInvalid) -> Exception:
    if error.reason == "runtime_error:policy_invocation_failed":
        return RuntimeError(str(error))
    is_invalid = error.reason == "runtime_error:manifest_invalid"
    return (invalid if is_invalid else ValueError)(str(error))


def operate(name: str, **arguments: object) -> Any:
    try:
        return operate_on(name, plain_json(arguments))
    except AgentControlError as error:
        raise translated(error) from None
