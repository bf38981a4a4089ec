"""The two ways to ask for a verdict. The host applies it."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any, Self, Unpack

from agent_hooks import Verdict

from ._engine import POINTS, Engine, Host
from ._native import Bundles, ManifestInvalidError, checked_path, checked_text


class AcsInterceptor:
    """An agent-hooks interceptor that judges each context at the point that it names."""

    def __init__(
        self, manifest_path: str | os.PathLike[str], name: str = "acs", **host: Unpack[Host]
    ) -> None:
        self._engine = Engine(
            {"manifest_path": checked_path(manifest_path)}, {}, ValueError, **host
        )
        self._name = name

    @property
    def name(self) -> str:
        return self._name

    def intercept(self, context: Mapping[str, Any]) -> Verdict:
        """Denies if the point is missing, unknown or unbound."""
        point = context.get("interception_point") if isinstance(context, dict) else None
        return self._engine.evaluate(point if point in POINTS else "", context)


class ActivatedPolicy:
    """A manifest with its policies compiled. It never changes, and threads may share it."""

    __slots__ = ("__weakref__", "_engine")

    def __init__(self, manifest_path: str | os.PathLike[str], **host: Unpack[Host]) -> None:
        self._engine = Engine(
            {"manifest_path": checked_path(manifest_path)}, {}, ValueError, **host
        )
        self._engine.warm()

    @classmethod
    def activate(cls, manifest_path: str | os.PathLike[str], **host: Unpack[Host]) -> Self:
        return cls(manifest_path, **host)

    @classmethod
    def from_memory(cls, manifest_yaml: str, bundles: Bundles, **host: Unpack[Host]) -> Self:
        """Each of `bundles` takes the place of the `bundle` of the Rego policy with its id."""
        source = {"manifest": checked_text(manifest_yaml, "manifest_yaml")}
        policy = cls.__new__(cls)
        policy._engine = Engine(source, {"bundles": bundles}, ManifestInvalidError, **host)
        policy._engine.warm()
        return policy

    @property
    def intervention_points(self) -> tuple[str, ...]:
        """The bound points, in the order in which an agent meets them."""
        return self._engine.points

    def governs(self, point: str) -> bool:
        return point in self._engine.points

    def evaluate(self, point: str, context: Mapping[str, Any]) -> Verdict:
        """Denies at a point that is not bound, and raises for a name that is no point."""
        if point not in POINTS:
            raise ValueError(f"{checked_text(point, 'point')!r} is not one of {POINTS}")
        return self._engine.evaluate(point, context)
