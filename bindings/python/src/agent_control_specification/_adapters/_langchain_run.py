"""One call of a wrapped runnable."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Mapping
from typing import Any

from .._concurrency import settled
from .._control import ENFORCE
from .._errors import AdapterUnsupportedError
from ._guard import Passage
from ._langchain_hooks import install_hooks, run_context
from ._run import Adapter, Run
from ._scope import inside, scope_of

_END: Any = object()


class WrappedRun:
    """Takes our own keywords out of `keywords`."""

    def __init__(
        self,
        adapter: Adapter,
        has_history: bool,
        config: Any,
        keywords: dict[str, Any],
        blocking: bool,
    ) -> None:
        self._guard = adapter._guard_for(*run_context(config, keywords.get("context"))).for_call(
            keywords
        )
        self._adapter, self._has_history, self._blocking = adapter, has_history, blocking
        self._config, self._keywords = config, keywords
        self._passage = Passage([self._guard], "run", blocking=blocking)

    async def invoke(self, given: Any, start: Callable[[Any, Any], Any]) -> Any:
        run = await self._begin(given)
        async with self._acting():
            with inside(self._scope):
                output = start(run.input, self._config)
                output = output if self._blocking else await output
        return await self._judge_output(run, self._shown(output))

    async def stream(self, graph: Any, given: Any) -> AsyncGenerator[Any, None]:
        """Yields what a graph's `stream` would. It waits for nothing if the run is blocking."""
        from ._langchain_stream import Outlet

        keywords = dict(self._keywords)
        chosen = keywords.pop("stream_mode", None) or graph.stream_mode
        modes = [chosen] if isinstance(chosen, str) else list(chosen)
        as_parts = keywords.pop("version", "v1") == "v2"
        judges = (
            self._guard.mode is ENFORCE and "output" in await self._passage._flows[0].bound_points()
        )
        if judges and keywords.get("output_keys") is not None:
            raise AdapterUnsupportedError("a stream with output_keys cannot be judged at output")

        def formatted(namespace: tuple[str, ...], mode: str, data: Any) -> Any:
            if as_parts:
                return _as_part(namespace, mode, data)
            head = (
                *([namespace] if keywords.get("subgraphs") else []),
                *([] if isinstance(chosen, str) else [mode]),
            )
            return (*head, data) if head else data

        outlet = Outlet(run := await self._begin(given), modes, judges, self._shown)
        start = graph.stream if self._blocking else graph.astream
        source = start(
            run.input, self._config, stream_mode=[*{*modes, "values", "tasks"}], **keywords
        )
        try:
            async with self._acting():
                while (item := await self._next(source)) is not _END:
                    *namespace, mode, data = item
                    for permitted in await outlet.take(
                        (namespace[0] if namespace else (), mode, data)
                    ):
                        yield formatted(*permitted)
                await outlet.close()
        finally:
            with inside(self._scope):
                await settled(source.close() if self._blocking else source.aclose())
        for permitted in outlet.end(await self._judge_output(run, outlet.state)):
            yield formatted(*permitted)

    async def _next(self, source: Any) -> Any:
        with inside(self._scope):
            item = next(source, _END) if self._blocking else await anext(source, _END)
        self._guard.raise_if_stopped()
        return item

    async def _begin(self, given: Any) -> Run:
        run = await self._adapter._start_wrapped(self._guard, self._blocking)
        self._scope = scope_of(run)
        if "langchain_core" in sys.modules:
            from ._langchain_watch import Watch

            install_hooks()
            self._config = Watch(self._guard, self._scope).added_to(self._config)
        passage, self._is_answer = self._passage, self._guard.pauses and _only_answers(given)
        run.input = given if self._is_answer else await passage._judge(passage._before, given)
        return run

    async def _judge_output(self, run: Run, output: Any) -> Any:
        if self._is_answer:
            return await run.judge_output(output)
        return await self._passage._judge(self._passage._after, output)

    @contextlib.asynccontextmanager
    async def _acting(self) -> AsyncIterator[None]:
        """Whatever the runnable made of a block, the block is how the run ends."""
        async with self._passage.acting():
            try:
                yield
            except Exception as error:
                if not self._guard.stops or error is self._guard.stops[0]:
                    raise
            self._guard.raise_if_stopped()

    def _shown(self, output: Any) -> Any:
        messages = output.get("messages") if isinstance(output, Mapping) else None
        if self._has_history or not isinstance(messages, list):
            return output
        turns = [
            at for at, message in enumerate(messages) if getattr(message, "type", "") == "human"
        ]
        return {**output, "messages": messages[max(turns, default=-1) + 1 :]}


def _only_answers(given: Any) -> bool:
    """An approval is no input of the graph's, and lacks the shape that a policy expects."""
    command = getattr(sys.modules.get("langgraph.types"), "Command", ())
    if (
        not isinstance(given, command)
        or given.update
        or given.goto
        or not isinstance(given.resume, dict)
    ):
        return False
    answers = [given.resume] if "approved" in given.resume else given.resume.values()
    members = {"approved", "approver", "id"}
    return all(
        isinstance(answer, dict) and {"approved"} <= answer.keys() <= members for answer in answers
    )


def _as_part(namespace: tuple[str, ...], mode: str, data: Any) -> Any:
    part = {"type": mode, "ns": namespace, "data": data}
    if mode == "values" and isinstance(data, Mapping):
        rest = dict(data)
        part |= {"interrupts": tuple(rest.pop("__interrupt__", ())), "data": rest}
    return part
