"""One model call of an agent. Its text goes on to the caller, so that passes `output` too."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from .._edits import apply_edits
from .._errors import AgentControlInterruption
from .._flow import Flow
from .._json import decode, encode
from .._types import JsonObject
from ._guard import Guard, Passage, fitting, rebuilding
from ._text import TEXT, TextFlow, as_judged, as_text, parsed

if TYPE_CHECKING:
    from ._run import Run

Path = Sequence[str | int]


@dataclass(frozen=True)
class ResponseShape:
    """How to read a framework's response. Both functions get it as JSON data."""

    texts: Callable[[Any], Iterable[Path]]
    """The places of the text that the caller is shown, in order."""
    calls_tools: Callable[[Any], bool]

    def _text_of(self, response: Any) -> str:
        return self._text_in(decode(encode(response)))

    def _text_in(self, data: Any) -> str:
        return "".join(functools.reduce(operator.getitem, path, data) for path in self.texts(data))

    def _with_text(self, response: Any, text: str) -> Any:
        places = enumerate(self.texts(decode(encode(response))))
        return apply_edits(response, [{"path": at, "value": "" if i else text} for i, at in places])


class ModelCall(Passage):
    """With a `run`, the text passes `output`, as JSON data if the answer is `structured`."""

    def __init__(
        self,
        guards: Sequence[Guard],
        shape: ResponseShape,
        run: Run | None = None,
        *,
        streamed: bool = False,
        structured: bool = False,
        blocking: bool = False,
    ) -> None:
        self._shape, self._streamed, self._structured = shape, streamed, structured
        super().__init__(guards, "model", blocking=blocking)
        self._run = run if run is not None and run._judges_run else None
        said = run.said if run is not None and streamed and not structured else ""
        self._earlier = said and said + "\n"
        self._output: TextFlow | None = None
        self._gates: list[TextFlow] = []
        self._released = ""
        self._failure: AgentControlInterruption | None = None
        self.holds = False
        """Whether a stream's events must wait for a verdict. If not, they pass as they come."""
        self.changed = False
        self.rest = ""
        """The permitted text that `release` did not let go."""

    async def judge_request(self, editable: JsonObject, fixed: JsonObject) -> JsonObject:
        """A transform can change only the `editable` members."""
        request = fitting(
            self._before, await self._judge(self._before, fixed | editable), editable, fixed
        )
        if self._run is not None and self._streamed:
            self._output = self._run._open_output(self._earlier)
        for flow in (*reversed(self._flows), self._output) if self._streamed else ():
            if isinstance(flow, TextFlow) and flow.enforcing:
                is_bound = flow.point in await flow.bound_points()
                self._gates += [flow] if is_bound else []
        self.holds = bool(self._gates)
        return request

    async def release(self, text: str, frame: JsonObject) -> str:
        """Takes more text, and returns what may leave. `frame` is a response that says `TEXT`."""
        # A part of a structured answer is nothing that a policy on `output` could read.
        if self._structured and self._output in self._gates:
            return ""
        try:
            async with self._judging():
                for gate in self._gates:
                    text = await gate.add(text, TEXT if gate is self._output else frame)
        except AgentControlInterruption as stop:
            self._failure = stop
            raise
        self._released += text
        return text

    async def judge_response(self, editable: JsonObject, fixed: JsonObject) -> JsonObject:
        if self._failure is not None:
            raise self._failure
        judged = given = fixed | editable
        async with self._judging():
            for flow in reversed(self._flows):
                judged = await (flow.end if isinstance(flow, TextFlow) else flow.judge)(judged)
            judged = fitting(self._after, judged, editable, fixed)
            if self._run is not None:
                judged = await self._judge_output(self._run, judged)
        self.changed = judged is not given
        if self._gates:
            # The machine would give a structured answer in its own spelling.
            is_data = self._structured and self._gates[-1] is self._output
            self.rest = self._shape._text_of(judged) if is_data else self._gates[-1].released
        return judged

    async def _judge_output(self, run: Run, response: JsonObject) -> JsonObject:
        with rebuilding(self._after):
            data = decode(encode(response))
            text, is_answer = self._shape._text_in(data), not self._shape.calls_tools(data)
        if not text and not is_answer and not self._released:
            self._gates = [gate for gate in self._gates if gate is not self._output]
            return response
        output = self._output or run._open_output()
        value = parsed(text) if self._structured and is_answer else self._earlier + text
        judged = await output.end(value, unfinished=not is_answer)
        if output.withheld:
            permitted = self._released
        elif judged is value and self._structured and is_answer and output.enforcing:
            permitted = as_judged(text, value)
        else:
            permitted = text if judged is value else as_text(judged)[len(self._earlier) :]
        run._note_said(permitted, judged if self._structured else permitted, is_answer)
        with rebuilding(self._after):
            return response if permitted == text else self._shape._with_text(response, permitted)

    def _open(self, guard: Guard, kind: str, **options: Any) -> Flow:
        if not self._streamed:
            return guard.flow(kind, **options)
        return TextFlow(guard, kind, self._shape._text_of, **options)
