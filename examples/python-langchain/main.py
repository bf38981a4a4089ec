"""A LangChain support agent that streams, keeps a refund limit, and waits for a manager."""

import sys
from pathlib import Path

from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.types import Command

from agent_control_specification import AgentControl
from agent_control_specification.adapters.langchain import AcsMiddleware

sys.path.append(str(Path(__file__).parents[1]))
from support_desk import MANIFEST, QUESTION, refund, support_desk


def serve(model, given):
    """Handles one request. It keeps nothing in memory, so another process can take the next."""
    control = AgentControl.from_path(MANIFEST, session_store="./sessions", audit_log="audit.jsonl")
    guard = AcsMiddleware(control, session=True, stream_release="incremental")
    config = {"configurable": {"thread_id": "chat-1"}}
    with SqliteSaver.from_conn_string("graph.db") as saver:
        agent = create_agent(model, [refund], middleware=[guard], checkpointer=saver)
        for chunk, source in agent.stream(given, config, stream_mode="messages"):
            print(chunk.text if source["langgraph_node"] == "model" else "", end="")
        for pause in agent.get_state(config).interrupts:
            print("a manager must approve", pause.value["tool_call"]["args"])


with support_desk() as url:
    model = ChatOpenAI(model="scripted", base_url=url, api_key="unused")
    serve(model, {"messages": [{"role": "user", "content": QUESTION}]})
    serve(model, Command(resume={"approved": True, "approver": "kim"}))
