"""The count of a stream's cleared text. The library keeps it, in a state that this passes back."""

from __future__ import annotations

import copy
import threading
from collections.abc import Iterable, Mapping
from typing import Any, Self

from agent_hooks import Verdict

from ._native import checked_text, operate


class StreamSession:
    """Says how much of a stream may be released. It holds no text, and runs no policy.

    Offsets count code points. A call that breaks a rule raises `ValueError`.
    """

    def __init__(
        self,
        safety_level: str = "blocking",
        *,
        request_tasks: Iterable[str] | None = None,
        response_tasks: Iterable[str] | None = None,
        request_start_rune_offset: int = 0,
        response_start_rune_offset: int = 0,
    ) -> None:
        self._lock = threading.Lock()
        self._state: Any = None
        config = {
            "safety_level": checked_text(safety_level, "safety_level"),
            "request_tasks": [checked_text(task, "a task") for task in request_tasks or ()],
            "response_tasks": [checked_text(task, "a task") for task in response_tasks or ()],
            "request_start_rune_offset": _offset(request_start_rune_offset),
            "response_start_rune_offset": _offset(response_start_rune_offset),
        }
        self._call("new", config=config)

    def _call(self, method: str, **arguments: object) -> Any:
        with self._lock:
            answer = operate("stream_0_4", state=self._state, method=method, **arguments)
            self._state = answer["state"]
        if "problem" in answer:
            raise ValueError(answer["problem"])
        return answer["result"]

    def observe(self, source_type: str, runes: int) -> int:
        """Counts text that has arrived, and returns where its track now ends."""
        return int(self._call("observe", source_type=source_type, runes=_offset(runes)))

    def observe_text(self, source_type: str, text: str) -> int:
        return self.observe(source_type, len(checked_text(text, "text")))

    def record_outcome(
        self, task: str, source_type: str, start: int, end: int, outcome: str
    ) -> None:
        """The outcome is "cleared", "transformed" or "denied". The last two end the session."""
        self._call("record_outcome", outcome=outcome, **_span(task, source_type, start, end))

    def record_verdict(
        self,
        task: str,
        source_type: str,
        start: int,
        end: int,
        verdict: Verdict | Mapping[str, Any],
    ) -> None:
        if not isinstance(verdict, Verdict | Mapping):
            raise TypeError("verdict must be a Verdict, or its wire form")
        wire = verdict.to_wire() if isinstance(verdict, Verdict) else dict(verdict)
        self._call("record_verdict", verdict=wire, **_span(task, source_type, start, end))

    def advance(self, track: str) -> int | None:
        """Moves the watermark to what every task has cleared. Returns None if it stays."""
        watermark: int | None = self._call("advance", track=track)
        return watermark

    def safe_offset(self, track: str) -> int | None:
        """How far text may be released. It is None once the session has ended."""
        watermark: int | None = self._call("safe_offset", track=track)
        return watermark

    def pending(self, track: str) -> int:
        return int(self._call("pending", track=track))

    def watermark(self, track: str) -> dict[str, Any]:
        return dict(self._call("watermark", track=track))

    def end_of_payloads(self) -> None:
        """After this, more text fails the session."""
        self._call("end_of_payloads")

    def finish(self) -> dict[str, Any]:
        """Ends the session, as a failure if any text was not cleared. It can be repeated."""
        return dict(self._call("finish"))

    @property
    def is_ended(self) -> bool:
        return self._state["end_reason"] is not None

    @property
    def transformed(self) -> bool:
        return bool(self._state["transformed"])

    @property
    def end_reason(self) -> dict[str, Any] | None:
        return dict(self._state["end_reason"]) if self.is_ended else None

    @property
    def config(self) -> dict[str, Any]:
        return copy.deepcopy(dict(self._state["config"]))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.finish()


def _offset(number: int) -> int:
    if not 0 <= int(number) < 2**32:
        raise OverflowError("an offset must fit an unsigned integer of 32 bits")
    return int(number)


def _span(task: str, source_type: str, start: int, end: int) -> dict[str, object]:
    return {"task": task, "source_type": source_type, "start": _offset(start), "end": _offset(end)}
