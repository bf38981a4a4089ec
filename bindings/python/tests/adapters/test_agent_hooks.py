import copy

import pytest
from agent_hooks import AgentContextBuilder, InterceptionBlocked, InterceptionEmitter
from agent_hooks.ctk import load_vectors, run_vector
from agent_hooks.ctk.reference import ReferenceHarness
from policy import SECRET, control_at

from agent_control_specification import AcsInterceptor, AgentControl, LabelTracker
from support import TARGETS, manifest, transform

WHOLE_TARGET = dict.fromkeys(TARGETS, "$.target")
CONTEXTS = AgentContextBuilder(agent_id="a", framework="test", session_id="s")


class ScriptAsPolicy:
    """Gives a vector's scripted verdicts as an ACS policy would spell them."""

    def __init__(self, script):
        self.script = script

    def evaluate(self, invocation):
        verdict = copy.deepcopy(self.script.intercept(invocation["input"]["snapshot"]))
        if verdict.pop("approval", None) is not None:
            verdict["decision"] = "escalate"
        if warnings := verdict.pop("warnings", None):
            verdict |= {"decision": "warn", **warnings[0]}
        if edit := verdict.get("transform"):
            edit["path"] = edit["path"].replace("$target", "$policy_target")
        return verdict


class HostWithAcs(ReferenceHarness):
    """The kit's own host, with every scripted interceptor behind ours and the runtime."""

    def setup(self, scenario, interceptors, *settings):
        document = manifest(targets=WHOLE_TARGET)
        document["policies"] = {name: {"type": "custom", "adapter": "script"} for name in TARGETS}
        controls = [
            AgentControl.from_native(document, None, ScriptAsPolicy(s)) for s in interceptors
        ]
        super().setup(scenario, list(map(AcsInterceptor, controls)), *settings)


# These script a bad verdict for the host to deny. The runtime denies it first, with its reason.
OUR_REASONS = {
    "AH-CTK-092": "runtime_error:policy_output_invalid",
    "AH-CTK-102": "runtime_error:transform_invalid",
}
# The others test a host's declaration and its streaming, in which an interceptor has no part.
VECTORS = [vector for vector in load_vectors() if "host_declaration" not in vector]
VECTORS = [v for v in VECTORS if "incremental_output" not in v.get("capabilities", ())]


@pytest.mark.parametrize("vector", VECTORS, ids=lambda vector: vector["id"])
async def test_conformance_kit(vector):
    if reason := OUR_REASONS.get(vector["id"]):
        vector["expect"]["records"][0]["assert"]["verdict.reason"] = reason
    result = await run_vector(HostWithAcs(), vector)
    assert (result.status, result.failures) == ("pass", []), vector["title"] + result.detail


async def emitted(control, context, **options):
    await InterceptionEmitter().register(AcsInterceptor(control, **options)).emit(context)
    return context


async def denial(control, context):
    with pytest.raises(InterceptionBlocked) as caught:
        await emitted(control, context)
    return caught.value.result.verdict


def tool_context(body="hi"):
    return CONTEXTS.pre_tool_call(call_id="1", name="send", args={"to": "a", "body": body})


@pytest.mark.parametrize(
    ("target", "path"),
    [
        ("$.target", ".body"),
        ("$snap.target.body", ""),
        ("$.tool_call", ".args.body"),
        ("$.tool_call.args", '["body"]'),
    ],
)
async def test_a_transform_lands_at_its_place(target, path):
    point, value = "pre_tool_call", "[hidden]"
    document = manifest({point: transform(path, value)}, targets={point: target})
    context = await emitted(AgentControl.from_native(document), tool_context())
    assert context["tool_call"]["args"] == {"to": "a", "body": value}


@pytest.mark.parametrize(("target", "path"), [("$.tool_call", ".name"), ("$.session", ".id")])
async def test_a_transform_outside_the_target_denies(target, path):
    point = "pre_tool_call"
    document = manifest({point: transform(path, "other")}, targets={point: target})
    verdict = await denial(AgentControl.from_native(document), tool_context())
    assert verdict.reason == "runtime_error:transform_invalid"


async def test_the_host_denies_a_transform_to_null():
    control = AgentControl.from_native(manifest({"pre_tool_call": transform(".body", None)}))
    assert (await denial(control, tool_context())).reason == "host_error:verdict_invalid"


async def test_a_rego_policy_denies_escalates_and_redacts():
    control = control_at("pre_tool_call")
    denied = await denial(control, tool_context("forbidden"))
    assert (denied.reason, denied.message, denied.is_liftable) == ("forbidden", "Not here.", False)
    assert (await denial(control, tool_context("risky"))).is_liftable
    context = await emitted(control, tool_context(SECRET), snapshot={"user": "u"})
    assert context["target"]["body"] == "[hidden]"
    assert control.snapshots("pre_tool_call")[-1]["user"] == "u"


async def test_an_unbound_point_denies_unless_the_host_skips_them():
    verdict = await denial(control_at(without=["pre_tool_call"]), tool_context())
    assert verdict.reason == "runtime_error:intervention_point_unknown"
    skipping = control_at("input", without=["pre_tool_call"], unbound_points="skip")
    await emitted(skipping, tool_context())
    assert (await denial(skipping, CONTEXTS.input(content="forbidden"))).reason == "forbidden"


async def test_labels_are_tracked():
    labelled, tracker = {"decision": "allow", "result_labels": ["secret"]}, LabelTracker()
    control = AgentControl.from_native(manifest({"pre_tool_call": labelled}))
    await emitted(control.with_label_tracker(tracker), tool_context())
    assert tracker.labels == ("secret",)
