"""Carries information-flow labels from one action to the next."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Mapping

from ._library import operate
from ._results import InterventionPointResult
from ._types import JsonObject, JsonValue


class LabelTracker:
    """The labels that one conversation has picked up. Threads may share it."""

    def __init__(self, labels: Iterable[str] = ()) -> None:
        if isinstance(labels, str):
            raise TypeError("labels must be a list of strings")
        self._labels = tuple(sorted(set(labels)))
        self._lock = threading.Lock()

    @property
    def labels(self) -> tuple[str, ...]:
        return self._labels

    def record(self, result: InterventionPointResult) -> None:
        """Adds the `result_labels` of an action that went ahead."""
        if added := result.verdict.result_labels:
            with self._lock:
                self._labels = tuple(sorted({*self._labels, *added}))

    def apply(self, snapshot: Mapping[str, JsonValue]) -> JsonObject:
        """Returns a shallow copy of a snapshot with the labels in `ifc.source_labels`."""
        arguments = {"labels": self._labels, "snapshot_ifc": snapshot.get("ifc")}
        return {**snapshot, "ifc": operate("carry_labels", arguments)["ifc"]}
