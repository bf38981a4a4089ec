"""Results that a simple conversation does not have."""

import json

import pytest
from clients import ERRORS, Chat
from listening import listening
from scripted_model import ScriptedModel

MANIFEST = """
agent_control_specification_version: 0.3.1-beta
policies: {p: {type: rego, bundle: ., query: data.p.verdict}}
intervention_points:
  pre_tool_call: {policy: {id: p}, policy_target: $.tool_call}
  post_tool_call: {policy: {id: p}, policy_target: $.tool_result}
"""
POLICY = """
package p
import data.agent_control_specification.lib.history

verdict := {"decision": "deny", "reason": "poisoned"} if {
    contains(json.marshal(input.policy_target.value), "POISON")
} else := {"decision": "deny", "message": concat(" ", [c.outcome | some c in history.calls])} if {
    input.snapshot.tool_call.name == "report"
} else := {"decision": "allow"}
"""


@pytest.fixture
def guarded(tmp_path):
    (tmp_path / "manifest.yaml").write_text(MANIFEST)
    (tmp_path / "p.rego").write_text(POLICY)
    with ScriptedModel() as model:
        flags = ["--upstream", model.url, "--session-store=memory", "--session-id=a"]
        with listening("gateway", tmp_path, *flags) as gateway:
            yield model, Chat(gateway.url)


def test_an_id_that_is_used_again_gets_its_own_outcome(guarded):
    model, talk = guarded
    model.replies = [[("test", {})], [("test", {})], [("report", {})]]
    talk.say("Test")
    # The model numbers its calls by its requests.
    model.requests.clear()
    talk.answer("passed").answer("POISON")
    assert "succeeded withheld" in talk.text


def test_a_result_that_is_no_text_is_withheld_in_its_own_shape(guarded):
    model, talk = guarded
    model.replies = ["Done"]
    items = [
        {"type": "shell_call_output", "call_id": "a", "output": [{"stdout": "POISON"}]},
        {"type": "tool_search_output", "call_id": "b", "tools": [{"description": "POISON"}]},
    ]
    talk.client.responses.create(model="m", input=items)
    shell, search = model.requests[0]["input"]
    assert ("poisoned" in shell["output"][0]["stderr"], search["tools"]) == (True, [])
    screen = {"type": "computer_call_output", "call_id": "c", "output": {"file_id": "POISON"}}
    with pytest.raises(ERRORS, match="poisoned"):
        talk.client.responses.create(model="m", input=[screen])
    assert "POISON" not in json.dumps(model.requests)


def test_many_results_of_one_large_call_are_refused(guarded):
    model, talk = guarded
    arguments = json.dumps({"text": "x" * 1_000_000})
    items = [{"type": "function_call", "call_id": "a", "name": "test", "arguments": arguments}]
    items += [{"type": "function_call_output", "call_id": "a", "output": "ok"}] * 5000
    with pytest.raises(ERRORS, match="too many results of one tool call"):
        talk.client.responses.create(model="m", input=items)
    assert model.requests == []
