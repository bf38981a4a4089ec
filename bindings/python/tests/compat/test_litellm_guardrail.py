import json

import litellm
import pytest
from litellm.integrations.custom_guardrail import CustomGuardrail
from litellm.proxy.guardrails.init_guardrails import init_guardrails_v2
from litellm_proxy import KEY, chat, guardrail_entry, message_of, write_manifest

from adapters.policy import MODEL_POINTS, SECRET, TOOL_POINTS, control_at
from agent_control_specification import AgentControlLiteLLMGuardrail

streams = pytest.mark.parametrize("stream", [False, True], ids=["whole", "stream"])


@pytest.fixture
def behind(running_proxy, model):
    """Returns what installs a guardrail, and gives a function that posts to the proxy."""
    installed = []

    def install(control, kind=AgentControlLiteLLMGuardrail, **options):
        guardrail = control if isinstance(control, CustomGuardrail) else kind(control, **options)
        installed.append(guardrail)
        litellm.callbacks.append(guardrail)
        return lambda body, path="/v1/chat/completions": running_proxy.client.post(path, json=body)

    yield install
    for guardrail in installed:
        litellm.logging_callback_manager.remove_callback_from_all_lists(guardrail)


def assert_blocked(response, text):
    assert response.status_code == 400, response.text
    assert text in response.text


def result_of(message, content):
    return {"role": "tool", "tool_call_id": message["tool_calls"][0]["id"], "content": content}


@streams
def test_it_loads_from_the_proxys_config(running_proxy, behind, model, stream):
    assert type(running_proxy.configured) is AgentControlLiteLLMGuardrail
    post = behind(running_proxy.configured)
    model.replies += [f"It is {SECRET}"]
    assert message_of(post(chat(SECRET, stream=stream)))["content"] == "It is [hidden]"
    assert_blocked(post(chat("forbidden", stream=stream)), "Blocked by policy at input: forbidden")
    assert [request["messages"][0]["content"] for request in model.requests] == ["[hidden]"]


@pytest.mark.parametrize(
    "mistake",
    [
        {"manifest_path": None},
        {"manifest_path": "absent.yaml"},
        {"streaming": "bufer"},
        {"unbound_points": "skipp"},
        {"mode": "pre_call"},
        {"mode": ["during_call", "post_call"]},
        {"run_in_parallel": True},
    ],
    ids=str,
)
def test_a_mistake_in_the_config_stops_the_proxy(running_proxy, tmp_path, mistake):
    entry = guardrail_entry(**{"manifest_path": write_manifest(tmp_path)} | mistake)
    with pytest.raises(RuntimeError, match=r"settings are invalid|absent\.yaml"):
        init_guardrails_v2([entry], running_proxy.config)


@streams
@pytest.mark.parametrize("point", ["input", "pre_model_call", "post_model_call", "output"])
def test_each_point_redacts_and_denies(behind, model, point, stream):
    post, is_early = behind(control_at(point)), point in ("input", "pre_model_call")
    model.replies += [SECRET, "forbidden"]
    answer = message_of(post(chat(SECRET, stream=stream)))["content"]
    sent = model.requests[0]["messages"][0]["content"]
    assert (sent, answer) == (("[hidden]", SECRET) if is_early else (SECRET, "[hidden]"))
    assert_blocked(post(chat("forbidden", stream=stream)), f"Blocked by policy at {point}")
    assert len(model.requests) == (1 if is_early else 2)


@streams
def test_the_policy_sees_the_request_and_no_credential(behind, model, stream):
    model.replies += ["hello"]
    control = control_at()
    request = chat("hi", stream=stream, max_tokens=9, metadata={"app": "a"}, api_key="client-key")
    assert message_of(behind(control, snapshot={"region": "eu"})(request))["content"] == "hello"
    assert control.points == ["input", *MODEL_POINTS, "output"]
    [before], [after] = map(control.snapshots, MODEL_POINTS)
    assert before["model_request"] == after["model_request"]
    assert before["model_request"].keys() - {"stream_options"} == {*chat(), "stream", "max_tokens"}
    assert (before["metadata"]["app"], before["region"]) == ("a", "eu")
    assert before["metadata"]["user_api_key_user_id"] == "default_user_id"
    assert not any(key in json.dumps(control.seen) for key in (KEY, "client-key", "provider-key"))


@streams
def test_a_tool_call_and_every_repeat_of_its_result_are_redacted(behind, model, stream):
    model.replies += [[("post", {"text": SECRET})], "done", "again"]
    control = control_at(*TOOL_POINTS)
    post = behind(control)
    call = message_of(post(chat("hi", stream=stream)))
    assert json.loads(call["tool_calls"][0]["function"]["arguments"]) == {"text": "[hidden]"}
    history = ["hi", call, result_of(call, SECRET)]
    post(chat(*history, message_of(post(chat(*history))), "more"))
    assert [request["messages"][2]["content"] for request in model.requests[1:]] == ["[hidden]"] * 2
    expected = {"name": "post", "id": "call_1_0", "args": {"text": "[hidden]"}}
    assert [shown["tool_call"] for shown in control.snapshots("post_tool_call")] == [expected] * 2


@streams
@pytest.mark.parametrize("word", ["forbidden", "risky"])
def test_a_call_that_is_not_permitted_never_reaches_the_client(behind, model, word, stream):
    model.replies += [[("post", {"text": "fine"}), ("post", {"text": word})]]
    response = behind(control_at("pre_tool_call"))(chat("hi", stream=stream))
    assert_blocked(response, "Blocked by policy at pre_tool_call")
    assert "call_1_0" not in response.text


@pytest.mark.parametrize("options", [{"session_ttl_seconds": 0}, {"session_cache_size": 0}])
@pytest.mark.parametrize("rejects", [True, False])
def test_a_result_for_an_unknown_call(behind, model, options, rejects):
    model.replies += [[("post", {})], "done"]
    post = behind(control_at("post_tool_call"), reject_unknown_tool_results=rejects, **options)
    call = message_of(post(chat("hi")))
    response = post(chat("hi", call, result_of(call, SECRET)))
    assert response.status_code == (400 if rejects else 200)
    sent = [request["messages"][2]["content"] for request in model.requests[1:]]
    assert sent == ([] if rejects else ["[hidden]"])
    assert post(chat("hi", result_of(call, SECRET) | {"tool_call_id": "none"})).status_code == 400


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/v1/responses", {"model": "gpt", "input": "hi"}),
        ("/v1/messages", chat("hi", model="claude", max_tokens=5)),
        ("/v1/completions", {"model": "gpt", "prompt": "hi"}),
        ("/v1/images/generations", {"model": "gpt", "prompt": "hi"}),
        ("/v1/chat/completions", chat("hi", extra_body=chat("forbidden"))),
        ("/v1/chat/completions", chat({"role": "function", "name": "f", "content": "forbidden"})),
    ],
)
def test_what_it_cannot_guard_is_refused(behind, model, path, body):
    assert_blocked(behind(control_at())(body, path), "runtime_error:adapter_unsupported")
    assert model.requests == []


def test_embeddings_pass_the_model_points(behind):
    control = control_at("pre_model_call")
    post = behind(control)
    assert post({"model": "embed", "input": "hi"}, "/v1/embeddings").json()["data"]
    assert control.points == list(MODEL_POINTS)
    assert_blocked(post({"model": "embed", "input": "forbidden"}, "/v1/embeddings"), "forbidden")


def test_streams_can_be_refused(behind, model):
    post = behind(control_at(), streaming="fail_closed")
    assert_blocked(post(chat("hi", stream=True)), "adapter_unsupported")
    assert model.requests == []


@pytest.mark.parametrize("option", ["mode", "streaming"])
def test_a_stream_can_be_judged_without_effect(behind, model, option):
    model.replies += ["forbidden"]
    control = control_at("post_model_call", "output")
    post = behind(control, **{option: "evaluate_only"})
    assert message_of(post(chat("hi", stream=True)))["content"] == "forbidden"
    assert control.snapshots("output")[0]["output"] == "forbidden"


def test_a_subclass_guards_streams_too(behind, model):
    class Mine(AgentControlLiteLLMGuardrail):
        pass

    model.replies += [SECRET]
    post = behind(control_at("output"), Mine)
    assert message_of(post(chat("hi", stream=True)))["content"] == "[hidden]"


@streams
def test_unbound_points_can_be_skipped(behind, model, stream):
    model.replies += [SECRET]
    control = control_at("output", without=["input", *MODEL_POINTS], unbound_points="skip")
    assert message_of(behind(control)(chat("hi", stream=stream)))["content"] == "[hidden]"
