import re

import pytest
from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.base import TaskResult
from autogen_agentchat.messages import TextMessage
from autogen_agentchat.teams import RoundRobinGroupChat
from autogen_core import CancellationToken
from autogen_ext.models.openai import OpenAIChatCompletionClient

from adapters.policy import SECRET, control_at
from agent_control_specification import guard_autogen_agent
from support import ROOT, blocked


@pytest.fixture(params=["agent", "team"])
def agent(request, model):
    client = OpenAIChatCompletionClient(model="gpt-4o", base_url=model.url, api_key="none")
    assistant = AssistantAgent("support", client)
    return assistant if request.param == "agent" else RoundRobinGroupChat([assistant], max_turns=1)


@pytest.mark.parametrize("task", [SECRET, TextMessage(content=SECRET, source="user")])
async def test_the_task_and_the_result_are_redacted(agent, model, task):
    model.replies += [f"It is {SECRET}"]
    control = control_at("input", "output")
    guarded = guard_autogen_agent(control, agent, snapshot={"tenant": "a"})
    result = await guarded.run(task=task, cancellation_token=CancellationToken())
    assert model.requests[0]["messages"][-1]["content"] == "[hidden]"
    assert isinstance(result, TaskResult)
    assert result.messages[-1].to_text() == "It is [hidden]"
    [shown] = control.snapshots("input")
    assert (list(shown["input"]), shown["tenant"]) == (["task"], "a")


async def test_a_denied_task_reaches_no_model(agent, model):
    with blocked("forbidden", "input"):
        await guard_autogen_agent(agent, control=control_at("input")).run(task="forbidden")
    assert model.requests == []


async def test_a_denied_result_is_withheld(agent, model):
    model.replies += ["forbidden"]
    with blocked("forbidden", "output"):
        await guard_autogen_agent(control_at("output"), agent).run(task="hi")


async def test_other_ways_to_run_are_refused(agent):
    guarded = guard_autogen_agent(control_at(), agent)
    assert guarded.name == agent.name
    for route in ("run_stream", "on_messages", "on_messages_stream", "load_state", "save_state"):
        if hasattr(agent, route):
            with blocked("adapter_unsupported"):
                getattr(guarded, route)()
    with blocked("adapter_unsupported"):
        guard_autogen_agent(control_at(), agent, method_name="run_stream")


def test_the_manuals_sample_prints_what_it_says(model, monkeypatch, capsys):
    page = (ROOT / "docs/reference/python-compatibility.md").read_text()
    sample = re.search(r"```python\n(.*?)```", page, re.DOTALL)[1]
    monkeypatch.chdir(ROOT)
    monkeypatch.setenv("OPENAI_BASE_URL", model.url)
    monkeypatch.setenv("OPENAI_API_KEY", "unused")
    model.replies += ["Write to dana@example.com."]
    exec(sample, {})
    assert capsys.readouterr().out == sample.rpartition("  # ")[2]
