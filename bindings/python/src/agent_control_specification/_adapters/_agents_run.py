"""A run of the OpenAI Agents SDK, from its input to its final output."""

from __future__ import annotations

import asyncio
import contextlib
import sys
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from .._errors import AgentControlInterruption
from .._guards import UnguardableError
from ._proxy import unguarded
from ._run import Run
from ._scope import Scope
from ._versions import unsupported

MODEL_WAS_REACHED = "model was reached"


@dataclass
class RunCall:
    """The arguments of a runner's method."""

    head: tuple[Any, ...]
    input: Any
    tail: tuple[Any, ...]
    keywords: dict[str, Any]

    @classmethod
    def read(cls, args: tuple[Any, ...], keywords: dict[str, Any]) -> RunCall:
        if len(args) > 1:
            return cls(args[:1], args[1], args[2:], keywords)
        if "input" not in keywords:
            raise UnguardableError("a run needs an agent and an input")
        return cls(args, keywords["input"], (), keywords)

    def make(self, method: Callable[..., Any]) -> Any:
        if "input" in self.keywords:
            return method(*self.head, **self.keywords | {"input": self.input})
        return method(*self.head, self.input, *self.tail, **self.keywords)

    @property
    def resumes(self) -> bool:
        return isinstance(self.input, getattr(sys.modules.get("agents"), "RunState", ()))

    def setting(self, name: str) -> Any:
        config = self.keywords.get("run_config")
        return config.get(name) if isinstance(config, Mapping) else getattr(config, name, None)

    @property
    def conversation_id(self) -> object:
        session = getattr(self.keywords.get("session"), "session_id", None)
        return session or self.keywords.get("conversation_id") or self.setting("group_id")

    def context_and_input(self) -> tuple[Any, Any]:
        """A saved state shows both only to the code that writes it out."""
        if self.setting("input_queue") is not None:
            raise unguarded("a RunConfig's input_queue")
        contexts, given = [self.keywords.get("context")], self.input
        if self.resumes:
            if given.pending_input:
                raise unguarded("input that was added to a RunState")

            def note(own: Any) -> dict[str, Any]:
                contexts.append(own)
                return {}

            saved = given.to_json(context_serializer=note)
            contexts, given = [*contexts, saved["context"]["context"]], saved["original_input"]
        context = next((found for found in contexts if found is not None), None)
        wrapper = getattr(sys.modules.get("agents"), "RunContextWrapper", ())
        return (context.context if isinstance(context, wrapper) else context), given


@contextlib.contextmanager
def ending(run: Run) -> Iterator[None]:
    """The runner wraps what a tool's hooks raise in an error of its own, or tells the model."""
    try:
        yield
    except Exception as error:
        cause = error.__cause__
        if isinstance(cause, AgentControlInterruption) and type(error).__name__ == "UserError":
            raise cause from cause.__cause__
        if run._guard.stops and error is not run._guard.stops[0]:
            raise run._guard.stops[0] from None
        raise
    run._guard.raise_if_stopped()


def require_model_was_reached(scope: Scope) -> None:
    if MODEL_WAS_REACHED not in scope.notes:
        raise unsupported("openai-agents", "called a model that the adapter was not asked for")


async def judge_final_output(run: Run, result: Any) -> None:
    """A model's answer has passed already, so this meets what a tool or an error handler gave."""
    if result.final_output is not None and not result.interruptions:
        output, result.final_output = result.final_output, None
        result.final_output = await run.judge_output(output)


class StreamedRun:
    """Passes for a `RunResultStreaming`, which exists only once the input has been judged."""

    def __init__(self, start: Coroutine[Any, Any, tuple[Any, Run, Scope]]) -> None:
        self._starting, self._is_judged = asyncio.get_running_loop().create_task(start), False

    async def stream_events(self) -> AsyncIterator[Any]:
        result, run, scope = await self._starting
        with ending(run):
            async with contextlib.aclosing(result.stream_events()) as events:
                async for event in events:
                    if event.type == "raw_response_event":
                        require_model_was_reached(scope)
                    yield event
        await judge_final_output(run, result)
        self._is_judged = True

    def cancel(self, *args: Any, **keywords: Any) -> None:
        if not self._starting.done():
            self._starting.add_done_callback(lambda _: self.cancel(*args, **keywords))
        elif not self._starting.cancelled() and self._starting.exception() is None:
            self._starting.result()[0].cancel(*args, **keywords)

    @property
    def final_output(self) -> Any:
        return self._starting.result()[0].final_output if self._is_judged else None

    def final_output_as(self, *args: Any, **keywords: Any) -> Any:
        result = self._starting.result()[0] if self._is_judged else None
        return result and result.final_output_as(*args, **keywords)

    @property
    def is_complete(self) -> bool:
        return self._starting.done() and bool(self._starting.result()[0].is_complete)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or not self._starting.done():
            raise AttributeError(f"{name} is there once stream_events() has begun")
        return getattr(self._starting.result()[0], name)
