"""What a guarded graph streams to its caller, judged at `output` in the shape of its state."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from langchain_core.messages import AIMessageChunk, convert_to_messages
from langchain_core.messages.utils import message_chunk_to_message

from .._errors import AdapterUnsupportedError, AgentControlBlocked
from .._generated import InterventionPoint
from .._json import encode
from .._results import refusal
from ._guard import rebuilding
from ._langchain_model import frame_like, last_chunk, without_stale_copies
from ._run import Run
from ._text import TextFlow

_OUTPUT = InterventionPoint.OUTPUT
_JUDGED_MODES = {"values", "updates", "messages", "custom"}
_WITHHELD: Any = object()

Item = tuple[tuple[str, ...], str, Any]
"""A subgraph's namespace, a stream mode and its data."""


@dataclass
class _Message:
    flow: TextFlow
    whole: Any
    place: tuple[tuple[str, ...], Any]
    released: str = ""


@dataclass
class Outlet:
    """The end of a step waits for the next to begin, since only then was it not the run's end."""

    run: Run
    modes: list[str]
    judges: bool
    shown: Any
    """Takes a state, and gives what the policy and the caller get of it."""
    state: Any = None
    _judged_state: Any = _WITHHELD
    _messages: dict[object, _Message] = field(default_factory=dict)
    _permitted: list[Item] = field(default_factory=list)
    _last_step: list[Item] = field(default_factory=list)
    _step_start: int = 0

    def __post_init__(self) -> None:
        if self.judges and (others := set(self.modes) - _JUDGED_MODES):
            raise AdapterUnsupportedError(
                f"the stream mode {min(others)!r} cannot be judged at output"
            )
        self._is_whole = self.run._guard.stream_options.get("release") != "incremental"

    async def take(self, item: Item) -> list[Item]:
        """Returns the items that may leave now."""
        namespace, mode, data = item
        if mode == "values" and not namespace:
            self.state = data = self.shown(data)
        if not self.judges:
            return [(namespace, mode, data)] if mode in self.modes else []
        if mode == "tasks":
            return [] if "result" in data else self._begin_step()
        if mode == "values" and not namespace:
            if mode in self.modes:
                self._judged_state = await self._judge(data)
                self._hold((namespace, mode, data), self._judged_state)
        elif mode == "messages" and isinstance(data[0], AIMessageChunk):
            return self._at_once(await self._take_chunk(namespace, *data))
        elif mode == "messages":
            self._hold(item, await self._judge_message(*data))
        elif mode == "updates":
            self._hold(
                item,
                {node: await self._judge_update(node, update) for node, update in data.items()},
            )
        elif (judged := await self._judge(data)) is not _WITHHELD and mode in self.modes:
            return self._at_once([(namespace, mode, judged)])
        return []

    async def close(self) -> None:
        for key in list(self._messages):
            await self._close(key)
        if self.judges and "values" not in self.modes:
            self._judged_state = await self._judge(self.state)

    def end(self, final: Any) -> list[Item]:
        """Takes the state as the final verdict permitted it."""
        if not self.judges or (
            self._judged_state is not _WITHHELD and encode(final) == encode(self._judged_state)
        ):
            return self._permitted
        if final is self.state:
            return self._permitted[: self._step_start] + self._last_step
        detail = (
            "the policy changes the finished output in another way than its parts; use invoke()"
        )
        raise AgentControlBlocked(_OUTPUT, refusal("streaming_unsupported", detail))

    def _begin_step(self) -> list[Item]:
        released = [] if self._is_whole else self._permitted
        self._permitted, self._last_step = self._permitted if self._is_whole else [], []
        self._step_start = len(self._permitted)
        return released

    def _at_once(self, items: list[Item]) -> list[Item]:
        if self._is_whole:
            self._permitted += items
            self._last_step += items
        return [] if self._is_whole else items

    def _hold(self, item: Item, judged: Any) -> None:
        if item[1] in self.modes:
            self._last_step.append(item)
            self._permitted += [] if judged is _WITHHELD else [(*item[:2], judged)]

    async def _judge(self, value: Any, flow: TextFlow | None = None) -> Any:
        flow = flow or self.run._open_output(text_of=lambda _value: "")
        judged = await flow.end(value, unfinished=True)
        return _WITHHELD if flow.withheld else judged

    async def _judge_update(self, node: str, update: Any) -> Any:
        """A policy is written for the whole state, so it sees an update laid over that."""
        if isinstance(update, list) and node != "__interrupt__":
            return [await self._judge_update(node, part) for part in update]
        members = {node: update} if node == "__interrupt__" else update
        if not isinstance(members, Mapping) or not isinstance(self.state, Mapping):
            judged = update if update is None else await self._judge(update)
            return None if judged is _WITHHELD else judged
        given = dict(members)
        if "messages" in given and not isinstance(given["messages"], list):
            given["messages"] = [given["messages"]]
        if (judged := await self._judge(whole := {**self.state, **given})) is whole:
            return update
        if judged is _WITHHELD:
            return None
        with rebuilding(_OUTPUT):
            return (
                judged[node]
                if node == "__interrupt__"
                else {name: judged[name] for name in members if name in judged}
            )

    async def _judge_message(
        self, message: Any, metadata: Any, flow: TextFlow | None = None
    ) -> Any:
        state = self.state if isinstance(self.state, Mapping) else {}
        if (
            judged := await self._judge(given := {**state, "messages": [message]}, flow)
        ) is _WITHHELD:
            return judged
        with rebuilding(_OUTPUT):
            changed = _last_message(judged)
            return (
                message if judged is given else without_stale_copies(changed, message.id)
            ), metadata

    async def _take_chunk(
        self, namespace: tuple[str, ...], chunk: Any, metadata: Any
    ) -> list[Item]:
        key = metadata.get("langgraph_checkpoint_ns"), chunk.id
        if (message := self._messages.get(key)) is None:
            flow = self.run._open_output(text_of=lambda state: str(_last_message(state).text))
            message = self._messages[key] = _Message(flow, [], (namespace, metadata))
        message.whole.append(chunk)
        text = await message.flow.add(str(chunk.text), {"messages": [frame_like(chunk)]})
        message.released += text
        if chunk.chunk_position == "last":
            await self._close(key)
        return (
            [(namespace, "messages", (AIMessageChunk(text, id=chunk.id), metadata))] if text else []
        )

    async def _close(self, key: object) -> None:
        message = self._messages.pop(key)
        (namespace, metadata), (first, *others) = message.place, message.whole
        whole = message_chunk_to_message(first + others if others else first)
        judged = await self._judge_message(whole, metadata, message.flow)
        if judged is not _WITHHELD:
            judged = (
                last_chunk(judged[0], message.flow.released if message.released else None),
                metadata,
            )
        rest = whole.text.removeprefix(message.released) if message.released else None
        self._hold((namespace, "messages", (last_chunk(whole, rest), metadata)), judged)


def _last_message(state: Any) -> Any:
    return convert_to_messages(state["messages"][-1:])[0]
