"""The gateway as the guardrail of a real LiteLLM proxy."""

import json
import socket
import subprocess
import sys
from pathlib import Path

import openai
import pytest
import yaml
from listening import CHAT, listening
from scripted_model import ScriptedModel

CARD, TOKEN = "4000000000000002", "t" * 32


@pytest.fixture(scope="module")
def proxy(tmp_path_factory):
    home = tmp_path_factory.mktemp("litellm")
    page = (CHAT.parents[2] / "docs/reference/gateway.md").read_text(encoding="utf-8")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    with ScriptedModel() as model, listening("gateway", CHAT, ACS_SERVE_TOKEN=TOKEN) as gateway:
        sample = page.split("```yaml")[1].split("```")[0]
        config = yaml.safe_load(sample.replace("http://127.0.0.1:8182", gateway.url))
        provider = {"model": "openai/m", "api_base": model.url, "api_key": "none"}
        config["model_list"] = [{"model_name": "m", "litellm_params": provider}]
        (home / "config.yaml").write_text(yaml.dump(config))
        command = [Path(sys.executable).with_name("litellm"), "--config", "config.yaml"]
        command += ["--host", "127.0.0.1", "--port", port, "--telemetry", "False"]
        env = {"HOME": home, "ACS_TOKEN": TOKEN, "LITELLM_MASTER_KEY": "sk-" + TOKEN}
        env |= {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "PYTHONUNBUFFERED": "1"}
        with (home / "log").open("w") as log:
            process = subprocess.Popen(command, cwd=home, env=env, stdout=log, stderr=log)
        try:
            while "Uvicorn running" not in (home / "log").read_text():
                with pytest.raises(subprocess.TimeoutExpired):
                    process.wait(0.5)
            url = f"http://127.0.0.1:{port}"
            yield model, openai.OpenAI(base_url=url, api_key="sk-" + TOKEN, max_retries=0)
        finally:
            process.terminate()
            process.wait()


@pytest.fixture(params=["unstreamed", "streamed"])
def ask(proxy, request):
    model, client = proxy

    def ask(reply, *messages):
        model.replies, model.requests, ask.received = [reply], [], ""
        ask.requests, streams = model.requests, request.param == "streamed"
        said = [{"role": "user", "content": m} if isinstance(m, str) else m for m in messages]
        answer = client.chat.completions.create(model="m", messages=said, stream=streams)
        for part in answer if streams else [answer]:
            ask.received += part.to_json()
        return ask.received

    return ask


def test_a_request_is_redacted_or_blocked(ask):
    assert "Yes" in ask("Yes", f"Mine is {CARD}")
    assert ask.requests[0]["messages"][0]["content"] == "Mine is [card]"
    with pytest.raises(openai.APIError, match="pre_model_call: forbidden"):
        ask("Yes", "FORBIDDEN")
    assert ask.requests == []


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        ("Some words, and then FORBIDDEN", "forbidden"),
        (f"Some words, and then {CARD}", "litellm-applies-redactions"),
        ([("pay", {"amount": 5000})], "over_limit"),
    ],
)
def test_a_response_is_blocked(ask, reply, cause):
    with pytest.raises(openai.APIError, match=cause):
        ask(reply, "Hello")
    assert not any(piece in ask.received for piece in ["FOR", "400", "5000"])


def test_a_call_passes_and_its_result_is_redacted(ask):
    assert "call_1_0" in ask([("pay", {"amount": 2})], "Pay")
    call = {"id": "c", "type": "function", "function": {"name": "pay", "arguments": "{}"}}
    result = {"role": "tool", "tool_call_id": "c", "content": "pin 1234"}
    ask("Done", "Pay", {"role": "assistant", "tool_calls": [call]}, result)
    assert "1234" not in json.dumps(ask.requests)
    assert ask.requests[0]["messages"][-1]["content"] == "[pin]"
