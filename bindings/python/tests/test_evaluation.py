import copy
import dataclasses
import json
import pickle
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from agent_control_specification import (
    AdapterUnsupportedError,
    AgentControl,
    AgentControlError,
    AgentControlSuspended,
    Decision,
    EnforcementMode,
    Evidence,
    InterventionPoint,
    InterventionPointRequest,
    InterventionPointResult,
    NativeRuntimeClient,
    Transform,
    Verdict,
    action_identity,
    run_sync,
)
from support import (
    DEMO,
    DENY,
    Action,
    blocked,
    control_with,
    explanation,
    manifest,
    python_command,
    rego_control,
    run,
    transform,
)


async def test_a_result_is_a_plain_frozen_dataclass():
    result = await control_with().evaluate_intervention_point("input", {"input": "hi"})
    copies = [pickle.loads(pickle.dumps(result)), copy.deepcopy(result)]
    policy_input = {
        "annotations": {},
        "intervention_point": "input",
        "policy_target": {"kind": None, "path": "$.input", "value": "hi"},
        "snapshot": {"input": "hi"},
        "tool": None,
    }
    identity = action_identity(policy_input)
    expected = InterventionPointResult(
        Verdict(Decision.ALLOW), None, False, policy_input, identity, identity
    )
    assert [result, *copies, dataclasses.replace(result)] == [expected] * 4
    assert dataclasses.asdict(result)["policy_input"] == policy_input
    assert result.action_identity == identity
    with pytest.raises(dataclasses.FrozenInstanceError):
        result.policy_input = {}


async def test_the_policy_input_is_what_was_judged():
    snapshot = {"input": ["before"]}
    result = await control_with().evaluate_intervention_point("input", snapshot)
    snapshot["input"][0] = "after"
    assert result.policy_input["snapshot"] == {"input": ["before"]}


async def test_every_part_of_a_verdict_arrives():
    evidence = {"artefact": "a", "verification_pointers": {"log": "l"}}
    more = {"reason": "r", "message": "m", "evidence": evidence, "result_labels": ["x"]}
    control = control_with({"input": transform("", None) | more})
    result = await control.evaluate_intervention_point(InterventionPoint.INPUT, {"input": 1})
    assert result.verdict == Verdict(
        Decision.TRANSFORM,
        "r",
        "m",
        Transform("$policy_target", None),
        Evidence("a", {"log": "l"}),
        ("x",),
    )
    assert result.transformed_policy_target_applied is True


@pytest.mark.parametrize(
    ("point", "snapshot", "mode", "reason"),
    [
        ("input", {"input": 1}, "enfroce", "request_invalid"),
        ("input", {"input": 1}, ["enforce"], "request_invalid"),
        ("input", {"input": 1}, None, "request_invalid"),
        ("input", [], "enforce", "request_invalid"),
        ("input", None, "evaluate_only", "request_invalid"),
        (None, {"input": 1}, "enforce", "request_invalid"),
        ("inptu", {"input": 1}, "enforce", "intervention_point_unknown"),
    ],
)
async def test_a_bad_request_denies(point, snapshot, mode, reason):
    result = await control_with().evaluate_intervention_point(point, snapshot, mode)
    assert (result.verdict.decision, result.verdict.reason) == ("deny", f"runtime_error:{reason}")
    assert result.action_identity is None


def test_a_decision_without_io_never_yields():
    evaluation = control_with().evaluate_intervention_point("input", {"input": 1})
    with pytest.raises(StopIteration) as finished:
        evaluation.send(None)
    assert finished.value.value.verdict.decision is Decision.ALLOW


def test_threads_share_a_runtime():
    control = rego_control('verdict := {"decision": "warn", "reason": input.snapshot.input}')

    async def ask(name):
        results = [await control.run(f"{name}-{n}", Action()) for n in range(100)]
        return [result.input_result.verdict.reason for result in results]

    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda name: run_sync(ask(name)), range(8)))
    assert answers == [[f"{name}-{n}" for n in range(100)] for name in range(8)]


@pytest.mark.parametrize(
    "spell", [dict, json.dumps, lambda document: b"\xef\xbb\xbf" + json.dumps(document).encode()]
)
async def test_a_manifest_is_a_mapping_text_or_bytes(spell):
    client = NativeRuntimeClient(spell(manifest({"input": DENY})))
    request = InterventionPointRequest(InterventionPoint.INPUT, {"input": 1})
    assert (await client.evaluate_intervention_point(request)).verdict.reason == "no"
    assert client.policy_labels()["input"] == {"policy_id": "input", "annotators": []}


@pytest.mark.parametrize(
    ("load", "mentions"),
    [
        (lambda: AgentControl.from_native(manifest(polices={})), "policies"),
        (lambda: AgentControl.from_native(b"\xff"), "not UTF-8"),
        (lambda: AgentControl.from_native({"a": object()}), "type object"),
        (lambda: AgentControl.from_path("nowhere/manifest.yaml"), "nowhere"),
        (lambda: AgentControl.from_url("http://127.0.0.1/m.yaml", max_url_bytes=9), "(?i)https"),
        (lambda: control_with(max_snapshot_byte=1), 'did you mean "max_snapshot_bytes"'),
        (lambda: rego_control("verdict := {"), r"p\.rego:2"),
    ],
)
def test_a_load_failure_says_what_is_wrong(load, mentions):
    with pytest.raises(RuntimeError, match=mentions) as caught:
        load()
    assert str(caught.value).startswith("runtime_error:manifest_invalid: ")
    assert pickle.loads(pickle.dumps(caught.value)).reason == "runtime_error:manifest_invalid"


@pytest.mark.parametrize(
    ("error", "load"),
    [
        (TypeError, lambda: control_with(annotator_dispatcher=object())),
        (TypeError, lambda: control_with(allow_on_approval_timeout="false")),
        (TypeError, lambda: control_with(telemetry_sink=print)),
        (ValueError, lambda: control_with(unbound_points="allow")),
        (ValueError, lambda: AgentControl.from_url("http://127.0.0.1/m.yaml", "")),
        (TypeError, lambda: AgentControl.from_manifest_chain("a: 1")),
    ],
)
def test_a_mistaken_argument_is_refused(error, load):
    with pytest.raises(error):
        load()


async def test_a_closed_runtime_denies():
    control = control_with()
    control.runtime_client.close()
    control.runtime_client.close()
    with blocked("request_invalid"):
        await control.run("hi", Action())


async def test_a_traceback_has_the_diagnostics_and_no_content():
    with blocked("resource_limit_exceeded") as caught:
        await control_with(max_snapshot_bytes=50).run("SECRET".lower() * 20, Action())
    message = "Agent Control Specification blocked input (runtime_error:resource_limit_exceeded)."
    assert str(caught.value) == message
    assert "max_snapshot_bytes" in explanation(caught.value)
    shown = "".join(traceback.format_exception(caught.value))
    assert "max_snapshot_bytes (50)" in shown
    assert "secret" not in shown


def test_interruptions_cross_process_boundaries():
    result = InterventionPointResult(Verdict(Decision.ESCALATE))
    for error in (AgentControlSuspended("input", result, 7, {}), AdapterUnsupportedError("why")):
        copied = pickle.loads(pickle.dumps(error))
        assert (type(copied), str(copied), vars(copied)) == (type(error), str(error), vars(error))


@pytest.mark.parametrize(
    "value",
    [
        [],
        {"decision": "Allow"},
        {"decision": "allow", "reason": 1},
        {"decision": "allow", "result_labels": "secret"},
        {"decision": "transform", "transform": {"value": 1}},
        {"decision": "allow", "evidence": {"verification_pointers": {"a": 1}}},
    ],
)
def test_a_verdict_of_the_wrong_shape_is_refused(value):
    with pytest.raises(ValueError, match=r"\w"):
        Verdict.from_mapping(value)


async def test_a_hosts_own_client_drives_the_flows():
    requests = []

    async def evaluate(request):
        requests.append(request)
        if request.intervention_point is InterventionPoint.INPUT:
            return InterventionPointResult(Verdict(Decision.TRANSFORM), "clean")
        return InterventionPointResult(Verdict(Decision.WARN))

    control = AgentControl(SimpleNamespace(evaluate_intervention_point=evaluate))
    assert (await control.run("dirty", str.upper)).value == "CLEAN"
    assert [request.snapshot for request in requests] == [
        {"input": "dirty"},
        {"input": "clean", "output": "CLEAN"},
    ]
    assert requests[0].mode is EnforcementMode.ENFORCE
    refused = await control.evaluate_intervention_point("input", {}, "enfroce")
    assert refused.verdict.reason == "runtime_error:request_invalid"


async def test_a_subclass_of_the_native_client_is_not_bypassed():
    class Stricter(NativeRuntimeClient):
        async def evaluate_intervention_point(self, request):
            return InterventionPointResult(Verdict(Decision.DENY, "stricter"))

    with blocked("stricter"):
        await AgentControl(Stricter(manifest())).run("hi", Action())


def test_importing_loads_no_library_and_no_framework(monkeypatch):
    monkeypatch.setenv("ACS_LIBRARY", "missing.so")
    source = f"""
        before = set(sys.modules)
        import agent_control_specification as acs
        print(*{{name.split(".")[0] for name in set(sys.modules) - before}})
        try:
            acs.AgentControl.from_path({str(DEMO)!r})
        except acs.{AgentControlError.__name__} as error:
            print(error)
    """
    imported, message = run(python_command(source)).splitlines()
    standard = sys.stdlib_module_names | {"_missing_stdlib_info"}  # Python 3.15 does not list it.
    assert set(imported.split()) - standard == {"agent_control_specification"}
    assert "missing.so" in message
    assert "make library" in message
