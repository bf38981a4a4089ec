"""Less usual calls that programs written for ACS 0.3.1 make."""

from types import MappingProxyType, SimpleNamespace

import pytest

from agent_control_specification import (
    AgentControl,
    ArtifactValidationResult,
    Decision,
    Evidence,
    InterventionPointResult,
    NativeRuntimeClient,
    Transform,
    UnsupportedFrameworkAdapter,
    Verdict,
    guard_agent_method,
    guard_model_call,
    guard_run,
    guard_tool,
)
from support import Action, blocked, control_with, manifest, transform


@pytest.mark.parametrize(
    ("guard", "point", "keyword"),
    [
        (guard_run, "input", "input_value"),
        (guard_model_call, "pre_model_call", "model_request"),
        (lambda control, execute: guard_tool(control, "t", execute), "pre_tool_call", "args_value"),
    ],
)
async def test_a_guard_takes_the_judged_value_by_keyword(guard, point, keyword):
    guarded = guard(control_with({point: transform("", "clean")}), lambda *a, **k: [a, k])
    assert await guarded(**{keyword: "x"}, k=1) == [("clean",), {"k": 1}]
    with pytest.raises(TypeError, match="mapping"):
        await guarded("x", agent_control_snapshot=3)


async def test_a_guarded_method_with_no_input_is_refused():
    agent = SimpleNamespace(run=lambda: pytest.fail("it ran"))
    with blocked("adapter_unsupported"):
        await guard_agent_method(control_with(), agent, "run").run(agent_control_snapshot={})


async def test_an_evaluation_replaced_on_the_instance_is_used():
    async def stricter(request):
        return InterventionPointResult(Verdict(Decision.DENY, "no"))

    client = NativeRuntimeClient(manifest())
    client.evaluate_intervention_point = stricter
    with blocked("no", "input"):
        await AgentControl(client).run("x", Action())


@pytest.mark.parametrize(
    ("policy_input", "expected"),
    [
        (None, "clean"),
        ({"annotations": {}}, "clean"),
        ({"policy_target": {"path": "$.input.body"}}, {"body": "clean", "to": "a"}),
    ],
)
async def test_a_hosts_client_can_transform_with_part_of_a_policy_input(policy_input, expected):
    async def evaluate(request):
        if request.intervention_point == "output":
            return InterventionPointResult(Verdict(Decision.ALLOW))
        verdict = Verdict(Decision.TRANSFORM)
        return InterventionPointResult(verdict, "clean", policy_input=policy_input)

    control, action = AgentControl(SimpleNamespace(evaluate_intervention_point=evaluate)), Action()
    await control.run({"body": "dirty", "to": "a"}, action)
    assert action.calls == [expected]


def test_constructors():
    assert UnsupportedFrameworkAdapter[object]("Other").framework_name == "Other"
    assert Transform.from_mapping({"path": "p"}) == Transform("p", None)
    pointers = {"verification_pointers": MappingProxyType({"a": "b"})}
    assert Evidence.from_mapping(pointers) == Evidence(None, {"a": "b"})
    assert ArtifactValidationResult.from_mapping({"valid": True, "diagnostics": ()}).valid
    assert NativeRuntimeClient(manifest(), perf_telemetry=True).policy_labels()
    with pytest.raises(ValueError, match="perf_telemetry"):
        NativeRuntimeClient(manifest(), perf_telemetry=7)
