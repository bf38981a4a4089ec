"""A LangChain agent, which is a LangGraph graph, with one tool that needs approval."""

import sys
from pathlib import Path

from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from langsmith import tracing_context

from agent_control_specification import AgentControl, ApprovalResolution, guard_langchain_runnable

sys.path.append(str(Path(__file__).parents[1]))
from scripted_model import ScriptedModel

MANIFEST = Path(__file__).with_name("manifest.yaml")
SCRIPT = (
    [("find_customer", {"number": 7})],
    [("close_account", {"number": 7})],
    "I found the account, but I may not close it.",
)


def find_customer(number: int) -> dict:
    """Returns a customer's record."""
    return {"number": number, "email": "sam@example.com"}


def close_account(number: int) -> str:
    """Closes a customer's account."""
    return f"closed {number}"


def ask_supervisor(point, result):
    print(f"the supervisor declines {result.policy_input['snapshot']['tool_call']['name']}")
    return ApprovalResolution.deny()


control = AgentControl.from_path(MANIFEST, approval_resolver=ask_supervisor)
with ScriptedModel(*SCRIPT) as model, tracing_context(enabled=False):
    chat = ChatOpenAI(model="scripted", base_url=model.url, api_key="unused")
    agent = guard_langchain_runnable(control, create_agent(chat, [find_customer, close_account]))
    state = agent.invoke({"messages": [{"role": "user", "content": "Close account 7."}]})

for message in state["messages"]:
    if message.text:
        print(f"{message.type}: {message.text}")
