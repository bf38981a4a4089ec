import json

import openai
import pydantic
import pytest
from agent_framework import Agent, Message, create_agent_hooks_middleware, tool
from agent_framework.openai import OpenAIChatClient, OpenAIChatCompletionClient
from agent_hooks import InterceptionBlocked
from calling import items
from policy import MODEL_POINTS, SECRET, TOOL_POINTS, control_at, lookups

from agent_control_specification import AcsInterceptor, AdapterUnsupportedError, InterventionPoint
from agent_control_specification.adapters.agent_framework import AcsMiddleware

pytestmark = pytest.mark.filterwarnings("ignore:.*experimental")


@pytest.fixture(params=[OpenAIChatCompletionClient, OpenAIChatClient])
def client(request, model):
    return request.param(
        "m", async_client=openai.AsyncOpenAI(base_url=model.url, api_key="key", max_retries=0)
    )


@pytest.fixture
def lookup(ran):
    def lookup(query: str) -> str:
        ran.append(query)
        return SECRET

    return lookup


@pytest.mark.parametrize("stream", [False, True])
async def test_the_interceptor_fits_the_frameworks_own_hooks(stream, model, client, lookup, ran):
    targets = dict.fromkeys(InterventionPoint, "$.target")
    control = control_at("input", "output", *TOOL_POINTS, targets=targets)
    agent = Agent(
        client,
        tools=[lookup],
        middleware=[create_agent_hooks_middleware([AcsInterceptor(control)])],
    )
    model.replies += [lookups(SECRET), f"it is {SECRET}"]
    result = agent.run("hi", stream=stream)
    text = "".join(update.text for update in await items(result)) if stream else (await result).text
    assert (text, ran) == ("it is [hidden]", ["[hidden]"])
    with pytest.raises(InterceptionBlocked):
        await agent.run("forbidden")
    assert set(control.points) == set(InterventionPoint)


async def test_what_the_policy_sees(model, client, lookup):
    model.replies += [lookups("a"), "done"]
    control = control_at("pre_model_call")
    await Agent(client, SECRET, tools=[lookup], middleware=[AcsMiddleware(control)]).run("hi")
    assert control.points == ["input", *MODEL_POINTS, *TOOL_POINTS, *MODEL_POINTS, "output"]
    assert control.snapshots("output") == [{"input": "hi", "output": "done"}]
    assert control.snapshots("post_tool_call")[0]["tool_result"] == SECRET
    assert SECRET not in json.dumps(model.requests)


@pytest.mark.parametrize("stream", [False, True])
async def test_a_structured_answer_is_judged_as_data(stream, model, client):
    class Login(pydantic.BaseModel):
        key: str

    model.replies += [json.dumps({"key": SECRET})]
    agent = Agent(client, middleware=[AcsMiddleware(control_at("output"))])
    result = agent.run("hi", stream=stream, options={"response_format": Login})
    response = await (result.get_final_response() if stream else result)
    assert (response.value, SECRET in repr(response.to_dict())) == (Login(key="[hidden]"), False)


async def test_the_tools_own_approval_also_answers_an_escalation(model, client, lookup, ran):
    model.replies += [lookups("risky"), "done"]
    guard = AcsMiddleware(control_at("pre_tool_call"), session=True)
    agent = Agent(client, tools=[tool(lookup, approval_mode="always_require")], middleware=[guard])
    [request] = (
        await agent.run("hi", session=(session := agent.create_session()))
    ).user_input_requests
    answer = Message("user", [request.to_function_approval_response(True)])
    assert ((await agent.run(answer, session=session)).text, ran) == ("done", ["risky"])


async def test_a_history_that_is_stored_before_the_verdict_is_refused(model, client):
    guard = AcsMiddleware(control_at())
    agent = Agent(client, middleware=[guard], require_per_service_call_history_persistence=True)
    with pytest.raises(AdapterUnsupportedError):
        await agent.run("hi")
    assert model.requests == []
