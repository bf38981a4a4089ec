"""The module agent_control_spec. It is here because it needs agent-hooks-sdk."""

import hashlib
import json
import logging
import os
import re
import sys

import pytest

import agent_control_spec as acs
from support import ROOT, run

GOLDEN = ROOT / "tests/golden/api04"
HEAD = "agent_control_specification_version: 0.4.0-alpha.1\n"
MANIFEST = f"""{HEAD}policies: {{p: {{type: custom, adapter: host}}}}
intervention_points:
  output: {{policy_target: $.target, policy: {{id: p}}}}
  input: {{policy_target: $.target, policy: {{id: p}}}}
"""
ANNOTATED = MANIFEST.replace("id: p}}", "id: p}, annotations: {a: {from: $target}}}")
ANNOTATED += "annotators: {a: {type: llm}}\n"
LOAD_ERRORS = {
    "manifest_invalid": acs.ManifestInvalidError,
    "policy_invocation_failed": RuntimeError,
}


def cases(name):
    found = json.loads((GOLDEN / name).read_text())
    return pytest.mark.parametrize("case", found, ids=lambda case: case["name"])


def allow(_):
    return {"decision": "allow"}


def policy(manifest=MANIFEST, **host):
    return acs.ActivatedPolicy.from_memory(manifest, {}, **{"policy_dispatcher": allow} | host)


@cases("evaluations.json")
def test_golden_evaluation(case):
    saw, host = [], {"limits": case.get("limits")}

    def annotate(name, _, policy_input):
        saw.append([name, policy_input["annotations"]])
        return case["annotator_outputs"][name]

    if "policy_output" in case:
        host |= {"policy_dispatcher": lambda _: case["policy_output"]}
    arguments = case["manifest"], case.get("bundles", {})
    if reason := case.get("load_error"):
        with pytest.raises(LOAD_ERRORS.get(reason, ValueError)) as caught:
            acs.ActivatedPolicy.from_memory(*arguments, **host)
        assert caught.type is LOAD_ERRORS.get(reason, ValueError)
        return
    active = acs.ActivatedPolicy.from_memory(*arguments, annotator_dispatcher=annotate, **host)
    verdict = active.evaluate(case.get("point", "input"), case["context"])
    assert json.dumps(verdict.to_wire()) == json.dumps(case["verdict"])
    assert saw == case.get("annotators_saw", [])


@cases("streams.json")
def test_golden_stream(case):
    with acs.StreamSession(case["safety_level"], response_tasks=["b", "a"]) as session:
        for method, arguments, expected in case["calls"]:
            try:
                result = getattr(session, method)(**arguments)
            except ValueError:
                result = "raises"
            assert result == expected, method
    reason = session.end_reason
    assert session.finish() == {
        "reason": reason,
        "transformed": reason["kind"] == "rewritten",
        "is_clean": reason["kind"] == "complete",
    }
    assert {name: reason[name] for name in reason if name != "message"} == case["end_reason"]


def test_a_stream_counts_code_points():
    session = acs.StreamSession(request_tasks=["a"], request_start_rune_offset=5)
    assert session.observe_text("user_request", "é😀") == 7
    with pytest.raises(OverflowError):
        session.observe("user_request", -1)
    with pytest.raises(ValueError, match="needs a task"):
        acs.StreamSession()


def test_evidence_over_the_cap_is_cut_and_the_verdict_stands():
    pointers = {"\uff5e": "c", "😀": "b" * 6000, "a": "a"}
    evidence = {"artefact": "x" * 5000, "verification_pointers": pointers}
    events = []
    active = policy(
        policy_dispatcher=lambda _: {"decision": "allow", "evidence": evidence},
        telemetry_sink=events.append,
    )
    verdict = active.evaluate("input", {"target": 1}).to_wire()
    assert verdict["evidence"] == evidence | {"verification_pointers": {"a": "a"}}
    # RFC 8785 sorts by UTF-16, which puts the emoji first.
    whole = evidence | {"verification_pointers": dict(reversed(pointers.items()))}
    text = json.dumps(whole, ensure_ascii=False, separators=(",", ":")).encode()
    [warning] = verdict["warnings"]
    assert (verdict["decision"], warning["reason"]) == ("allow", "evidence_truncated")
    assert f"{len(text)} bytes" in warning["message"]
    assert hashlib.sha256(text).hexdigest() in warning["message"]
    assert events[0]["metadata"] == {"evidence_truncated": "true"}


def test_a_dispatcher_is_warmed_and_sees_the_hosts_key_order():
    class Dispatcher(list):
        def warm(self, invocation):
            self.append(invocation["input"])

        def evaluate(self, invocation):
            self.append(list(invocation["input"]["policy_target"]["value"]))
            return {"decision": "allow"}

    seen = Dispatcher()
    active = policy(policy_dispatcher=seen)
    active.evaluate("input", {"target": {"z": 1, "a": 2}})
    assert seen == [{}, {}, ["z", "a"]]
    assert active.intervention_points == ("input", "output")
    assert (active.governs("input"), active.governs("pre_tool_call")) == (True, False)


def test_a_failure_is_explained_without_the_context(caplog):
    def annotate(*arguments):
        raise KeyError(arguments)

    events = []
    active = policy(ANNOTATED, annotator_dispatcher=annotate, telemetry_sink=events.append)
    with caplog.at_level(logging.INFO, "agent_control_spec"):
        verdict = active.evaluate("input", {"target": "MARKER"})
    assert verdict.reason == "runtime_error:annotation_failed"
    assert verdict.message.endswith("Specification. a: it raised KeyError")
    assert "annotator a: it raised KeyError" in caplog.text
    assert [event["event_type"] for event in events] == ["annotator_failed", "decision"]
    assert "MARKER" not in f"{verdict} {events} {caplog.text}"


def test_a_callback_that_exits_denies():
    verdict = policy(policy_dispatcher=sys.exit).evaluate("input", {"target": 1})
    assert verdict.reason == "runtime_error:policy_invocation_failed"


def test_a_host_can_let_a_builtin_fail_as_microsofts_package_does():
    text = MANIFEST.replace("custom, adapter: host", "rego, query: data.p.v")
    rules = 'package p\nv := {"decision": "allow"} if not upper(input.snapshot.target)'
    arguments = text, {"p": {"modules": {"p": rules}}}
    for is_strict, decision in (True, "deny"), (False, "allow"):
        active = acs.ActivatedPolicy.from_memory(*arguments, strict_builtin_errors=is_strict)
        assert active.evaluate("input", {"target": 1}).decision == decision
    # Microsoft's package takes this pattern, so its rule is not one to skip.
    rules = rules.replace("upper(input.snapshot.target)", 'regex.match("(?x) a", "a")')
    active = acs.ActivatedPolicy.from_memory(
        text, {"p": {"modules": {"p": rules}}}, strict_builtin_errors=False
    )
    assert active.evaluate("input", {"target": 1}).decision == "deny"


def test_a_cedar_schema_must_declare_the_whole_context(tmp_path):
    (tmp_path / "s.cedarschema").write_text("""entity Agent, PolicyTarget;
    action input, output appliesTo {principal: Agent, resource: PolicyTarget,
        context: {agent: {id: String}, target: Long, annotations: {}}};""")
    cedar = {"type": "cedar", "policy_set": "permit(principal, action, resource);"}
    cedar["schema_path"] = str(tmp_path / "s.cedarschema")
    text = MANIFEST.replace("{type: custom, adapter: host}", json.dumps(cedar))
    active = acs.ActivatedPolicy.from_memory(text, {})
    decisions = [
        active.evaluate("input", {"agent": {"id": "a"}, "target": 1} | more).decision
        for more in ({}, {"other": 1}, {"target": 1.0}, {"agent": {"id": "a", "name": "b"}})
    ]
    assert decisions == ["allow", "deny", "deny", "deny"]


def test_a_sink_that_raises_changes_nothing(caplog):
    verdict = policy(telemetry_sink=lambda event: 1 / 0).evaluate("input", {"target": 1})
    assert (verdict.decision, "ZeroDivisionError" in caplog.text) == ("allow", True)


@pytest.mark.parametrize(
    ("context", "error"),
    [
        ([], ValueError),
        ({"target": float("nan")}, ValueError),
        ({"target": "\ud800"}, ValueError),
        ({"target": b"bytes"}, TypeError),
    ],
)
def test_a_context_that_is_not_json_raises(context, error):
    with pytest.raises(error):
        policy().evaluate("input", context)


def test_an_unknown_point_raises_or_denies(tmp_path):
    with pytest.raises(ValueError, match="not one of"):
        policy().evaluate("inpt", {"target": 1})
    (tmp_path / "m.yaml").write_text(MANIFEST)
    interceptor = acs.AcsInterceptor(tmp_path / "m.yaml", policy_dispatcher=allow)
    named = [{}, *({"interception_point": point} for point in ("inpt", [], "input"))]
    reasons = [interceptor.intercept({"target": 1} | point).reason for point in named]
    assert reasons == ["runtime_error:intervention_point_unknown"] * 3 + [None]


def test_manifests_are_validated_parsed_and_merged(tmp_path):
    broken = MANIFEST.replace("id: p", "id: q", 1)
    [found] = acs.validate_manifest_detailed(broken)
    assert found["field"] == "intervention_points.output.policy.id"
    assert acs.validate_artifacts(broken) == [found]
    assert acs.validate_artifacts(MANIFEST) == acs.validate_manifest_detailed(MANIFEST) == []
    with pytest.raises(acs.ManifestInvalidError, match='"q" is not defined'):
        acs.validate_manifest(broken)
    assert list(acs.parse_manifest(broken)["intervention_points"]) == ["input", "output"]
    merged = acs.merge_manifests([MANIFEST, HEAD + "tools: {a: null}"])
    assert merged == acs.parse_manifest(MANIFEST) | {"tools": {"a": {}}}

    child = HEAD + "extends: [parent.yaml]"
    (tmp_path / "child.yaml").write_text(child)
    assert "as a file" in acs.validate_manifest_detailed(child)[0]["message"]
    for error, check, argument, says in [
        (ValueError, acs.validate_manifest, child, "as a file"),
        (ValueError, acs.validate_manifest_file, tmp_path / "parent.yaml", "manifest_unreadable"),
        (ValueError, acs.ActivatedPolicy, tmp_path / "child.yaml", "manifest_invalid"),
        (acs.ManifestInvalidError, acs.validate_manifest_file, tmp_path / "child.yaml", "extend"),
        (acs.ManifestInvalidError, acs.merge_manifests, [], "empty"),
    ]:
        with pytest.raises(error, match=says) as caught:
            check(argument)
        assert caught.type is error
    (tmp_path / "parent.yaml").write_text(MANIFEST)
    assert acs.validate_manifest_file(tmp_path / "child.yaml") is None


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
def test_a_forked_child_decides_from_memory():
    program = f"""import os, agent_control_spec as acs
bundles = {{"p": {{"modules": {{"p": 'package p\\nv := {{"decision": "warn", "reason": "r"}}'}}}}}}
text = {MANIFEST!r}.replace("custom, adapter: host", "rego, query: data.p.v")
policy = acs.ActivatedPolicy.from_memory(text, bundles)
print(policy.evaluate("input", {{"target": 1}}).reason) if os.fork() == 0 else os.wait()"""
    assert run([sys.executable, "-W", "ignore", "-c", program]) == "r\n"


def test_the_manuals_samples_print_what_they_say():
    pages = [(ROOT / page).read_text() for page in ("docs/acs-0.4.md", "docs/reference/acs-0.4.md")]
    samples = re.findall(r"```python\n(.*?)```", "".join(pages), re.DOTALL)
    source = "\n".join(samples)
    expected = re.findall(r"^.*print\(.*\)  # (.*)$", source, re.MULTILINE)
    assert len(expected) >= len(samples) > 0
    assert run([sys.executable, "-W", "error", "-c", source], cwd=ROOT).splitlines() == expected
