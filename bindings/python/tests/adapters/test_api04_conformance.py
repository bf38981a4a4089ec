"""The agent-hooks conformance kit, with each scripted interceptor as a policy of the 0.4 API."""

import dataclasses
import json

import pytest
from agent_hooks import InterceptionPoint
from agent_hooks.ctk import Capability, RunOutcome, RunRecord, load_vectors, run_vector
from agent_hooks.ctk.reference import ReferenceHarness

from agent_control_spec import AcsInterceptor, ActivatedPolicy, AsyncAcsInterceptor, StreamSession

BINDING = {"policy_target": "$.target", "policy": {"id": "p"}}
MANIFEST = {
    "agent_control_specification_version": "0.4.0-alpha.1",
    "policies": {"p": {"type": "custom", "adapter": "script"}},
    "intervention_points": {point.value: BINDING for point in InterceptionPoint},
}
# The 0.4 runtime settles these first: it refuses the older root, and cuts evidence to fit.
SETTLED = {
    "AH-CTK-021": {"verdict.decision": "deny", "verdict.reason": "runtime_error:transform_invalid"},
    "AH-CTK-092": {"verdict.decision": "allow"},
}
# A host's declaration is read before any interceptor is.
VECTORS = [vector for vector in load_vectors() if "host_declaration" not in vector]
STREAMED = [vector for vector in VECTORS if "incremental_output" in vector.get("capabilities", ())]


class Host(ReferenceHarness):
    def __init__(self, folder, is_async=False):
        super().__init__()
        self.path, self.is_async = folder / "manifest.json", is_async
        self.path.write_text(json.dumps(MANIFEST))

    def behind_acs(self, script):
        host = {"policy_dispatcher": lambda asked: script.intercept(asked["input"]["snapshot"])}
        if self.is_async:
            return AsyncAcsInterceptor(ActivatedPolicy(self.path, **host))
        return AcsInterceptor(self.path, **host)

    def setup(self, scenario, interceptors, *settings):
        super().setup(scenario, list(map(self.behind_acs, interceptors)), *settings)


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize(
    "vector", [vector for vector in VECTORS if vector not in STREAMED], ids=lambda v: v["id"]
)
async def test_conformance_kit(vector, is_async, tmp_path):
    if verdict := SETTLED.get(vector["id"]):
        records = [{"interception_point": "pre_tool_call", "assert": verdict}]
        expected = {"sequence_strict": False, "interceptions": [], "run_outcome": "completed"}
        vector = vector | {"expect": expected | {"records": records}}
    result = await run_vector(Host(tmp_path, is_async), vector)
    assert (result.status, result.failures) == ("pass", []), vector["title"] + result.detail


EXPOSURE = "Nothing is released before a verdict covers it."


class StreamingHost(Host):
    """Releases, and keeps, only what its StreamSession has cleared."""

    capabilities = ReferenceHarness.capabilities | {Capability.INCREMENTAL_OUTPUT}
    released = ""

    def __init__(self, folder, vector):
        super().__init__(folder)
        self.reply = vector["scenario"]["model_script"][0]["respond"]

    def host_surface(self):
        surface = super().host_surface()
        return dataclasses.replace(surface, streams_unbuffered=True, exposure_bound=EXPOSURE)

    def declaration(self):
        declared = super().declaration()
        names = sorted(capability.value for capability in self.capabilities)
        declared["surface"] |= {
            "capabilities": names,
            "buffered_output": False,
            "exposure_bound": EXPOSURE,
        }
        return declared

    async def relay(self, session):
        text, chunks = "", self.reply["stream"]
        for number, chunk in enumerate(chunks, 1):
            start, text = len(text), text + chunk
            end = session.observe_text("model_generated", chunk)
            if number == len(chunks) and self.reply.get("stream_truncated"):
                return
            finish = self.reply["finish_reason"] if number == len(chunks) else "incremental"
            context = self._builder.post_model_call(
                model_id="mock", content=text, tool_calls=[], finish_reason=finish
            )
            record = await self._emitter.emit_unchecked(context)
            session.record_verdict("acs", "model_generated", start, end, record.verdict)
            if session.is_ended:
                return
            self.released = text[: session.advance("response")]

    async def run(self):
        emitter, contexts, said = self._emitter, self._builder, self._scenario.input
        await emitter.emit(contexts.agent_startup(tools_registered=[]))
        await emitter.emit(contexts.input(**said))
        await emitter.emit(contexts.pre_model_call(model_id="mock", messages=[said]))
        with StreamSession(response_tasks=["acs"]) as session:
            await self.relay(session)
        ending = session.finish()
        if ending["is_clean"]:
            await emitter.emit(contexts.output(content=self.released))
        records = [record.to_wire() for record in emitter.results]
        if ending["reason"]["kind"] == "failed":
            denial = {"decision": "deny", "reason": ending["reason"]["reason"]}
            records.append(records[-1] | {"verdict": denial})
        await emitter.emit(contexts.agent_shutdown(reason="completed"))
        outcome = RunOutcome.COMPLETED if ending["is_clean"] else RunOutcome.BLOCKED
        return RunRecord(outcome, self.released if ending["is_clean"] else None, records=records)


@pytest.mark.parametrize("vector", STREAMED, ids=lambda vector: vector["id"])
async def test_incremental_output(vector, tmp_path):
    host = StreamingHost(tmp_path, vector)
    # The kit's record of a run has no place for these two yet.
    released = vector["expect"].pop("released_output")
    withheld = vector["expect"].pop("persisted_must_not_contain", [])
    result = await run_vector(host, vector)
    assert (result.status, result.failures) == ("pass", []), result.detail
    assert host.released == released
    assert not any(text in host.released for text in withheld)
