"""The wrappers of docs/reference/python-compatibility.md, on look-alikes of the frameworks."""

import json
from types import SimpleNamespace

import pytest

import agent_control_specification as acs
from adapters.policy import MODEL_POINTS, SECRET, TOOL_POINTS, control_at
from support import blocked, python_command, run


def test_litellm_is_imported_only_for_the_guardrail(tmp_path):
    for package in ("autogen_agentchat", "azure", "crewai", "fastapi", "semantic_kernel"):
        (tmp_path / f"{package}.py").write_text("raise SystemExit(__name__)")
    (integrations := tmp_path / "litellm/integrations").mkdir(parents=True)
    (integrations / "custom_guardrail.py").write_text("class CustomGuardrail: pass")
    source = """
        from agent_control_specification import (
            LiteLLMProxyMiddleware, guard_autogen_agent, guard_azure_ai_agents, guard_crewai_crew,
            guard_foundry_agent, guard_litellm_proxy, guard_semantic_kernel_filter,
            guard_semantic_kernel_function,
        )
        print("litellm" in sys.modules)
        from agent_control_specification import AgentControlLiteLLMGuardrail
        print(AgentControlLiteLLMGuardrail.__base__.__name__)
    """
    assert run(python_command(source), cwd=tmp_path).split() == ["False", "CustomGuardrail"]


@pytest.mark.parametrize(
    "guard", [acs.guard_autogen_agent, acs.guard_crewai_crew, acs.guard_semantic_kernel_function]
)
def test_an_object_of_another_shape_is_refused(guard):
    with blocked("adapter_unsupported"):
        guard(control_at(), object())


@pytest.mark.parametrize(
    ("guard", "first", "second"),
    [(acs.guard_autogen_agent, "a_run", "run"), (acs.guard_crewai_crew, "kickoff", "a_kickoff")],
)
async def test_an_agents_first_method_is_guarded_and_the_rest_refused(guard, first, second):
    agent = SimpleNamespace(**dict.fromkeys((first, second), lambda inputs: [inputs]))
    guarded = guard(control := control_at("input"), agent)
    assert await getattr(guarded, first)(inputs=SECRET, agent_control_snapshot={"a": 1}) == [
        "[hidden]"
    ]
    assert control.snapshots("input") == [{"a": 1, "input": SECRET}]
    with blocked("adapter_unsupported"):
        getattr(guarded, second)("hi")


async def test_a_kernel_function_takes_its_arguments_in_any_place():
    function = SimpleNamespace(name="post", invoke=lambda *args, **more: [*args, *more.values()])
    guarded = acs.guard_semantic_kernel_function(control_at("pre_tool_call"), function)
    given, hidden = {"text": SECRET}, {"text": "[hidden]"}
    assert await guarded.invoke(given) == [hidden]
    assert await guarded.invoke("kernel", given) == ["kernel", hidden]
    assert await guarded.invoke("kernel", arguments=given) == ["kernel", hidden]


async def test_a_kernel_filter_leaves_no_denied_result():
    context = SimpleNamespace(function=SimpleNamespace(name="post"), arguments={}, result=None)
    guard = acs.guard_semantic_kernel_filter(control_at(*TOOL_POINTS))
    await guard(context, lambda context: setattr(context, "result", SECRET))
    assert context.result == "[hidden]"
    with blocked("forbidden", "post_tool_call"):
        await guard(context, lambda context: setattr(context, "result", "forbidden"))
    assert context.result is None


async def test_foundry_gets_a_refusal_as_the_tools_output():
    function = SimpleNamespace(name="post", arguments='{"text": "forbidden"}')
    required = SimpleNamespace(tool_calls=[SimpleNamespace(id="c1", function=function)])
    action = SimpleNamespace(submit_tool_outputs=required)
    runs = SimpleNamespace(
        get=lambda **_: SimpleNamespace(id="r", status="requires_action", required_action=action),
        submit_tool_outputs=lambda **sent: SimpleNamespace(status="completed", **sent),
    )
    client = acs.guard_azure_ai_agents(
        control_at("pre_tool_call"), SimpleNamespace(runs=runs), tools={"post": pytest.fail}
    )
    [output] = (await client.run_until_complete("t", "r")).tool_outputs
    assert json.loads(output["output"])["reason"] == "forbidden"


async def test_the_guardrails_hooks_work_without_litellm():
    guardrail = acs.AgentControlLiteLLMGuardrail(control_at("input", "output"))
    data = {"messages": [{"role": "user", "content": SECRET}]}
    assert await guardrail.async_pre_call_hook(None, None, data, "completion") is data
    assert data["messages"][0]["content"] == "[hidden]"
    response = {"choices": [{"message": {"content": SECRET}, "logprobs": [SECRET]}]}
    judged = await guardrail.async_post_call_success_hook(data, None, response)
    assert judged == {"choices": [{"message": {"content": "[hidden]"}}]}
    with blocked("adapter_unsupported"):
        await guardrail.async_pre_call_hook(None, None, data, "aresponses")


async def test_the_middleware_forwards_only_what_it_judged():
    sent = []

    async def echo(scope, receive, send):
        await send({"type": "http.response.start", "status": 200, "headers": scope["headers"]})
        await send({"type": "http.response.body", "body": (await receive())["body"]})

    async def post(path, body, **options):
        async def receive():
            return {"type": "http.request", "body": body}

        async def send(message):
            sent.append(message)

        scope = {"type": "http", "method": "POST", "path": path, "headers": []}
        await acs.LiteLLMProxyMiddleware(control_at(*MODEL_POINTS), echo, **options)(
            scope, receive, send
        )
        return sent[-1]["body"]

    assert await post("/v1/embeddings", b'{"input": "forbidden", "input": 1}') == b'{"input":1}'
    assert await post("/mine", b'{"a": "%b"}' % SECRET.encode(), paths=["/mine"]) == (
        b'{"a":"[hidden]"}'
    )
    assert (b"content-length", b"16") in sent[-2]["headers"]
    assert await post("/key/generate", b"forbidden") == b"forbidden"
    assert await post("/v1/audio/speech", b"raw", unguarded_paths=["/v1/audio"]) == b"raw"
    with blocked("adapter_unsupported"):
        await post("/v1/audio/speech", b"{}")
