import json

import pytest

from agent_control_specification import AgentControl, AgentControlError
from support import ROOT, explanation

CASES = [
    pytest.param(case, file.name == "vectors.json", id=f"{file.stem}: {case['name']}")
    for file in sorted((ROOT / "tests/golden").glob("*.json"))
    for case in json.loads(file.read_bytes())
]


class DistinctKey(str):
    __hash__ = object.__hash__
    __eq__ = object.__eq__


def read_output(text):
    """Reads JSON so that it is written back with any repeated keys."""
    return json.loads(text, object_pairs_hook=lambda pairs: {DistinctKey(k): v for k, v in pairs})


class Host:
    def __init__(self, case):
        self.case, self.canonical_input = case, None

    def dispatch(self, name, config, policy_input):
        return read_output(self.case["annotator_outputs"][name])

    def evaluate(self, invocation):
        verdict = read_output(self.case["policy_output"])
        self.canonical_input = invocation["canonical_input"]
        return verdict


def load(case, host, always_dispatches, folder):
    annotator = host if "annotator_outputs" in case else None
    policy = host if "policy_output" in case or always_dispatches else None
    options = case.get("options", {})
    if "manifest_chain" in case:
        chain = case["manifest_chain"]
        return AgentControl.from_manifest_chain(chain, annotator, policy, **options)
    if "files" not in case:
        return AgentControl.from_native(case["manifest"], annotator, policy, **options)
    for name, text in {**case["files"], "manifest.yaml": case["manifest"]}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode())
    return AgentControl.from_path(folder / "manifest.yaml", annotator, policy, **options)


def test_the_corpus_was_found():
    assert len(CASES) > 100


@pytest.mark.parametrize(("case", "always_dispatches"), CASES)
async def test_golden(case, always_dispatches, tmp_path):
    host, expect = Host(case), dict(case["expect"])
    mentions, omits = expect.pop("mentions", []), expect.pop("omits", [])
    try:
        control = load(case, host, always_dispatches, tmp_path)
    except AgentControlError as error:
        text, actual = str(error), {"load_error": error.reason}
        assert "load_error" in expect, text
    else:
        request = (case["intervention_point"], case["snapshot"], case.get("mode", "enforce"))
        result = await control.evaluate_intervention_point(*request)
        text = explanation(result)
        actual = {
            "decision": result.verdict.decision.value,
            "reason": result.verdict.reason,
            "message": result.verdict.message,
            "result_labels": list(result.verdict.result_labels),
            "transform_applied": result.transformed_policy_target_applied,
            "transformed": result.transformed_policy_target,
            "canonical_input": host.canonical_input,
            "input_identity": result.input_identity,
            "enforced_identity": result.enforced_identity,
        }
    # Compared as text, since 1 == 1.0 == True in Python.
    found = {name: actual[name] for name in expect}
    assert json.dumps(found, sort_keys=True) == json.dumps(expect, sort_keys=True), text
    assert [part for part in mentions if part not in text] == [], text
    assert [part for part in omits if part in text] == [], text
