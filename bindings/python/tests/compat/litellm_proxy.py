"""LiteLLM's own proxy in this process, started from a config file that names the guardrail."""

import contextlib
import json
import os
from types import SimpleNamespace

from adapters.policy import RULES
from support import TARGETS, manifest

KEY = "sk-only-for-these-tests-0123456789"
HEADERS = {"Authorization": f"Bearer {KEY}"}


def guardrail_entry(**settings):
    name = "agent_control_specification.AgentControlLiteLLMGuardrail"
    defaults = {"guardrail": name, "mode": ["pre_call", "post_call"], "default_on": True}
    return {"guardrail_name": "acs", "litellm_params": defaults | settings}


def write_manifest(folder):
    (folder / "policy").mkdir()
    (folder / "policy/p.rego").write_text(f"{RULES}\nactive := {json.dumps(list(TARGETS))}")
    document = manifest()
    for name in document["policies"]:
        document["policies"][name] = {"type": "rego", "bundle": "policy", "query": "data.p.verdict"}
    (path := folder / "manifest.json").write_text(json.dumps(document))
    return str(path)


@contextlib.contextmanager
def started(model_url, folder):
    import litellm
    from litellm.proxy.proxy_server import app
    from starlette.testclient import TestClient

    def entry(name, model, **more):
        settings = {"model": model, "api_base": model_url, "api_key": "provider-key"}
        return {"model_name": name, "litellm_params": settings | more}

    config = {
        "model_list": [
            entry("gpt", "openai/gpt-4o", max_retries=0),
            entry("claude", "anthropic/claude-scripted"),
            # The scripted model has no embeddings.
            entry("embed", "openai/text-embedding-3-small", mock_response=[0.5]),
        ],
        "router_settings": {"num_retries": 0, "disable_cooldowns": True},
        "general_settings": {"master_key": KEY},
        "guardrails": [guardrail_entry(manifest_path=write_manifest(folder))],
    }
    (path := folder / "config.yaml").write_text(json.dumps(config))
    os.environ["CONFIG_FILE_PATH"] = str(path)
    with TestClient(app, headers=HEADERS) as client:
        [configured] = [c for c in litellm.callbacks if getattr(c, "guardrail_name", "") == "acs"]
        litellm.callbacks.remove(configured)  # Each test puts in the guardrail that it needs.
        yield SimpleNamespace(app=app, client=client, configured=configured, config=str(path))


def chat(*messages, **more):
    rows = [{"role": "user", "content": m} if isinstance(m, str) else m for m in messages]
    return {"model": "gpt", "messages": rows, **more}


def message_of(response):
    """Returns the assistant's message, whether or not it was streamed."""
    import litellm

    assert response.status_code == 200, response.text
    if not response.text.startswith("data:"):
        return response.json()["choices"][0]["message"]
    lines = response.text.splitlines()
    chunks = [json.loads(line[5:]) for line in lines if line.startswith("data: {")]
    return litellm.stream_chunk_builder(chunks).choices[0].message.model_dump(exclude_none=True)
