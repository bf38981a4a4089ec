"""A flow that is told of its last value's text as that grows."""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Any

from .._flow import Flow
from .._json import encode
from .._messages import written
from ._guard import Guard

TEXT = "$text"
"""Stands in a frame where the text goes."""


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else encode(value).decode()


def as_judged(text: str, data: Any) -> str:
    """JSON text can say more than was parsed from it, as under a key that it has twice."""
    spelt = text if data is text else json.dumps(data, ensure_ascii=False)
    return text if "".join(text.split()) == "".join(spelt.split()) else spelt


def parsed(value: Any) -> Any:
    """Reads JSON text. Anything else is judged as it is."""
    try:
        return json.loads(value)
    except (TypeError, ValueError, RecursionError):
        return value


class TextFlow(Flow):
    """`text_of` reads a finished value, and `earlier` is text that has left before this one."""

    def __init__(
        self,
        guard: Guard,
        kind: str,
        text_of: Callable[[Any], str] = as_text,
        earlier: str = "",
        **options: Any,
    ) -> None:
        stream = guard.stream_options | {"format": "text"}
        options["stream"] = {**stream, "earlier": earlier} if earlier else stream
        super().__init__(guard.control, kind, guard.snapshot, guard.mode, guard.resolver, **options)
        self._text_of, self._held, self._has_frame = text_of, "", False
        self._step: int | None = 0 if stream.get("release") == "incremental" else None
        self._ending: bytes | None = None

    async def add(self, text: str, frame: Any) -> str:
        """Takes more text, and returns what may leave."""
        if self._step is None or not text:
            return ""
        self._held += text
        # Half of an emoji has no JSON form until its other half comes.
        if len(self._held) < self._step or "\ud800" <= text[-1] <= "\udbff":
            return ""
        content = written(b"text", self._held)
        if not self._has_frame:
            content += written(b"frame", frame)
        self._held, self._has_frame = "", True
        await self.drive(b"text", content)
        reading = self.answer.get("reading", {})
        self._step = reading.get("step_bytes", 0) if "incremental" in reading else None
        return self.released

    async def end(self, value: Any, *, unfinished: bool = False) -> Any:
        """Judges the finished value. One that is `unfinished` can be `withheld`."""
        self._ending = b',"unfinished":true' if unfinished else b""
        return await self.judge(value)

    @property
    def released(self) -> str:
        """What the last call let go."""
        return self.answer.get("text", "")  # type: ignore[no-any-return]

    @property
    def withheld(self) -> bool:
        return self.answer.get("action") == "release"

    def _beside(self, value: Any) -> bytes:
        if self._ending is None:
            return b""
        try:
            text = self._text_of(value)
        except Exception:
            text = ""  # The value has no JSON form or another shape, and is refused for that.
        return b',"text":%b%b' % (encode(text), self._ending)
