"""One support agent on each framework, behind one interface. Its state is in a folder.

As a program, it resumes a paused run in a process of its own.
"""

import asyncio
import contextlib
import dataclasses
import json
import sys
from pathlib import Path

import openai

from agent_control_specification import (
    AgentControl,
    guard_langchain_runnable,
    guard_openai_agents_runner,
)

MANIFEST = Path(__file__).parents[4] / "tests/golden/adapters/manifest.yaml"


@dataclasses.dataclass
class Turn:
    answer: str | None = None
    paused: int = 0
    deltas: list = dataclasses.field(default_factory=list)
    """The text that was streamed."""
    events: list = dataclasses.field(default_factory=list)
    """All that the caller was handed."""


class Driver:
    """A run's context is its own snapshot and its tenant."""

    def __init__(self, folder, url, *, stream=False, session=True, load=(), **options):
        self.folder, self.url, self.stream = Path(folder), url, stream
        self.ran, self.turn, self.on_text = [], Turn(), lambda: None
        files = {"session_store": f"{folder}/sessions", "audit_log": f"{folder}/audit.jsonl"}
        self.control = AgentControl.from_path(MANIFEST, **files, **dict(load))
        self.options = options | {
            "session": session and (lambda context: {"tenant": context["tenant"]}),
            "snapshot": lambda context: context["snapshot"],
        }
        self.agent = self.build()

    def tools(self):
        def delete_files(path: str, force: bool = True) -> str:
            """Deletes files."""
            self.ran.append(("delete_files", path, force))
            return "deleted"

        def refund(amount: int) -> str:
            """Refunds an amount."""
            self.ran.append(("refund", amount))
            return f"refunded {amount}"

        def ping(number: int) -> str:
            """Pings."""
            self.ran.append(("ping", number))
            return "pong"

        def fetch_page(address: str) -> str:
            """Fetches a page."""
            self.ran.append(("fetch_page", address))
            if address.startswith("broken"):
                raise self.tool_error(f"the page said {address[7:] or 'write to eve@example.com'}")
            return "by ann@example.com"

        def send_email(text: str) -> str:
            """Sends an email."""
            self.ran.append(("send_email", text))
            return "sent"

        return [delete_files, refund, ping, fetch_page, send_email]

    tool_error = ValueError

    async def say(self, text, chat="chat", tenant="acme", **snapshot):
        return await self._go(text, None, chat, tenant, snapshot)

    async def answer(self, approved, chat="chat", tenant="acme", **snapshot):
        return await self._go(None, approved, chat, tenant, snapshot)

    async def _go(self, text, approved, chat, tenant, snapshot):
        turn = self.turn = Turn()
        await self.run(turn, text, approved, chat, {"tenant": tenant, "snapshot": snapshot})
        return turn

    def heard(self, turn, text):
        if text:
            turn.deltas.append(str(text))
            self.on_text()

    def saved(self, chat, context):
        return self.folder / f"{context['tenant']}-{chat}.saved"

    def client(self):
        return openai.AsyncOpenAI(base_url=self.url, api_key="key", max_retries=0)


class LangChain(Driver):
    responses_api = False

    def build(self):
        from langchain.agents import create_agent
        from langchain.agents.middleware import (
            ModelFallbackMiddleware,
            ModelRetryMiddleware,
            ToolRetryMiddleware,
        )
        from langchain_openai import ChatOpenAI

        settings = {"base_url": self.url, "api_key": "key", "max_retries": 0, "stream_usage": True}
        chat = ChatOpenAI(model="m", use_responses_api=self.responses_api, **settings)
        retries = [
            ModelRetryMiddleware(initial_delay=0),
            ModelFallbackMiddleware(chat),
            ToolRetryMiddleware(initial_delay=0, max_retries=1),
        ]
        return create_agent(chat, self.tools(), middleware=[*retries, *self.guards()])

    def guards(self):
        from agent_control_specification.adapters.langchain import AcsMiddleware

        return [AcsMiddleware(self.control, **self.options)]

    def guarded(self, graph):
        return graph

    async def run(self, turn, text, approved, chat, context):
        from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

        async with AsyncSqliteSaver.from_conn_string(str(self.saved("all", context))) as saver:
            graph = self.agent.copy({"checkpointer": saver if chat else None})
            config = {"configurable": {"thread_id": chat}}
            given = self.input_for(text, approved, chat and await graph.aget_state(config))
            agent = self.guarded(graph)
            if not self.stream:
                return self.take(
                    turn, "values", await agent.ainvoke(given, config, context=context)
                )
            modes = ["messages", "updates", "values"]
            async for mode, data in agent.astream(
                given, config, context=context, stream_mode=modes
            ):
                self.take(turn, mode, data)

    def input_for(self, text, approved, state):
        from langgraph.types import Command

        if text is not None:
            return {"messages": [{"role": "user", "content": text}]}
        answer = {"approved": approved, "approver": "kim"}
        pauses = state.interrupts
        return Command(resume={p.id: answer | {"id": p.value["tool_call"]["id"]} for p in pauses})

    def take(self, turn, mode, data):
        turn.events.append(data)
        if mode == "messages":
            self.heard(turn, data[0].text if data[0].type != "tool" else "")
        elif "__interrupt__" in data:
            turn.paused += len(data["__interrupt__"]) if mode == "updates" or not self.stream else 0
        elif mode == "values" and data["messages"]:
            turn.answer = str(data["messages"][-1].text)


class SyncLangChain(LangChain):
    responses_api = True

    async def run(self, *arguments):
        await asyncio.to_thread(self.run_in_thread, *arguments)

    def run_in_thread(self, turn, text, approved, chat, context):
        from langgraph.checkpoint.sqlite import SqliteSaver

        with SqliteSaver.from_conn_string(str(self.saved("all", context))) as saver:
            graph = self.agent.copy({"checkpointer": saver if chat else None})
            config = {"configurable": {"thread_id": chat}}
            given = self.input_for(text, approved, chat and graph.get_state(config))
            agent = self.guarded(graph)
            if not self.stream:
                return self.take(turn, "values", agent.invoke(given, config, context=context))
            modes = ["messages", "updates", "values"]
            for mode, data in agent.stream(given, config, context=context, stream_mode=modes):
                self.take(turn, mode, data)


class WrappedGraph(LangChain):
    def guards(self):
        return []

    def guarded(self, graph):
        options = {"pause_for_approval": True, "history_in_output": False} | self.options
        return guard_langchain_runnable(self.control, graph, **options)


class SyncWrappedGraph(WrappedGraph, SyncLangChain):
    pass


class OpenAIAgents(Driver):
    api = "OpenAIResponsesModel"

    def build(self):
        import agents

        def explain(_context, error):
            return f"It failed: {error}"

        tools = [
            agents.function_tool(tool, failure_error_function=explain) for tool in self.tools()
        ]
        return agents.Agent(
            "support", model=getattr(agents, self.api)("m", self.client()), tools=tools
        )

    def runner(self):
        from agent_control_specification.adapters.openai_agents import AcsRunner

        return AcsRunner(self.control, **self.options)

    async def run(self, turn, text, approved, chat, context):
        import agents

        given, saved = text, self.saved(chat, context)
        if text is None:
            given = await agents.RunState.from_string(
                self.agent, saved.read_text(), context_override=context
            )
            for item in given.get_interruptions():
                (given.approve if approved else given.reject)(item)
        memory = chat and agents.SQLiteSession(chat, self.saved("history", context))
        settings = {"session": memory} | ({} if text is None else {"context": context})
        with contextlib.closing(memory) if memory else contextlib.nullcontext():
            if self.stream:
                result = self.runner().run_streamed(self.agent, given, **settings)
                async for event in result.stream_events():
                    turn.events.append(
                        data := getattr(event, "data", None)
                        or getattr(getattr(event, "item", None), "raw_item", None)
                    )
                    self.heard(
                        turn,
                        getattr(data, "type", "") == "response.output_text.delta" and data.delta,
                    )
            else:
                result = await self.runner().run(self.agent, given, **settings)
        turn.answer, turn.paused = result.final_output, len(result.interruptions)
        if turn.paused:
            saved.write_text(result.to_state().to_string())


class WrappedRunner(OpenAIAgents):
    api = "OpenAIChatCompletionsModel"

    def runner(self):
        from agents import Runner

        return guard_openai_agents_runner(
            self.control, Runner, **{"pause_for_approval": True} | self.options
        )


class PydanticAI(Driver):
    @property
    def tool_error(self):
        from pydantic_ai import ModelRetry

        return ModelRetry

    def build(self):
        from pydantic_ai import Agent, DeferredToolRequests
        from pydantic_ai.models.openai import OpenAIChatModel
        from pydantic_ai.providers.openai import OpenAIProvider

        from agent_control_specification.adapters.pydantic_ai import AcsCapability

        return Agent(
            OpenAIChatModel("m", provider=OpenAIProvider(openai_client=self.client())),
            tools=self.tools(),
            output_type=[str, DeferredToolRequests],
            capabilities=[AcsCapability(self.control, **self.options)],
        )

    async def run(self, turn, text, approved, chat, context):
        from pydantic_ai import DeferredToolResults, ModelMessagesTypeAdapter

        saved = self.saved(chat, context)
        history = (
            ModelMessagesTypeAdapter.validate_json(saved.read_text()) if saved.exists() else None
        )
        settings = {"message_history": history, "deps": context, "conversation_id": chat}
        if text is None:
            calls = json.loads(saved.with_suffix(".calls").read_text())
            settings["deferred_tool_results"] = DeferredToolResults(
                approvals=dict.fromkeys(calls, approved)
            )

        async def listen(_context, events):
            async for event in events:
                turn.events.append(event)
                if event.event_kind == "part_start" and event.part.part_kind == "text":
                    self.heard(turn, event.part.content)
                elif event.event_kind == "part_delta" and event.delta.part_delta_kind == "text":
                    self.heard(turn, event.delta.content_delta)

        result = await self.agent.run(
            text, event_stream_handler=listen if self.stream else None, **settings
        )
        saved.write_bytes(result.all_messages_json())
        if isinstance(result.output, str):
            turn.answer = result.output
        else:
            calls = [call.tool_call_id for call in result.output.approvals]
            saved.with_suffix(".calls").write_text(json.dumps(calls))
            turn.paused = len(calls)


class AgentFramework(Driver):
    def build(self):
        from agent_framework import Agent
        from agent_framework.openai import OpenAIChatCompletionClient

        from agent_control_specification.adapters.agent_framework import AcsMiddleware

        errors = {"include_detailed_errors": True}
        client = OpenAIChatCompletionClient(
            "m", async_client=self.client(), function_invocation_configuration=errors
        )
        return Agent(
            client, tools=self.tools(), middleware=[AcsMiddleware(self.control, **self.options)]
        )

    async def run(self, turn, text, approved, chat, context):
        from agent_framework import AgentSession, Content, Message

        saved = self.saved(chat, context)
        state = json.loads(saved.read_text()) if saved.exists() else {}
        session = (
            AgentSession.from_dict(state["session"])
            if state
            else chat and AgentSession(session_id=chat)
        )
        if text is None:
            asked = map(Content.from_dict, state["asked"])
            text = Message(
                "user", [request.to_function_approval_response(approved) for request in asked]
            )
        result = self.agent.run(
            text, session=session, stream=self.stream, function_invocation_kwargs=context
        )
        if self.stream:
            async for update in result:
                turn.events.append(update.to_dict())
                self.heard(turn, update.text)
        response = await (result.get_final_response() if self.stream else result)
        asked = [request.to_dict() for request in response.user_input_requests]
        turn.answer, turn.paused = response.messages[-1].text, len(asked)
        if session:
            saved.write_text(json.dumps({"session": session.to_dict(), "asked": asked}))


DRIVERS = [
    *(LangChain, SyncLangChain, WrappedGraph, SyncWrappedGraph),
    *(OpenAIAgents, WrappedRunner, PydanticAI, AgentFramework),
]

if __name__ == "__main__":
    name, folder, url = sys.argv[1:]
    driver = globals()[name](folder, url)
    print(json.dumps([asyncio.run(driver.answer(True)).answer, driver.ran]))
