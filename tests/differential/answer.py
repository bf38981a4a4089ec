"""Answers cases from standard input with whichever agent_control_specification is installed."""

import asyncio
import json
import sys

from agent_control_specification import AgentControl


class Host:
    def __init__(self, case):
        self.case, self.calls = case, []

    def dispatch(self, name, config, policy_input):
        self.calls.append([name, config, policy_input])
        return self.case["annotation"]

    def evaluate(self, invocation):
        self.calls.append(invocation)
        return self.case["verdict"]


async def answer(case):
    host = Host(case)
    try:
        control = AgentControl.from_native(case["manifest"], host, host)
    except RuntimeError as error:
        return {"load_error": str(error).split(": ")[0], "explanation": str(error)}
    point, snapshot, mode = case["point"], case["snapshot"], case["mode"]
    result = await control.evaluate_intervention_point(point, snapshot, mode)
    verdict, evidence = result.verdict, result.verdict.evidence
    return {
        "decision": verdict.decision.value,
        "reason": verdict.reason,
        "message": verdict.message,
        "result_labels": verdict.result_labels,
        "evidence": evidence and [evidence.artefact, dict(evidence.verification_pointers)],
        "transform": verdict.transform and [verdict.transform.path, verdict.transform.value],
        "transformed": [result.transformed_policy_target_applied, result.transformed_policy_target],
        "identities": [result.input_identity, result.enforced_identity],
        "policy_input": result.policy_input,
        "calls": host.calls,
        "explanation": str(getattr(result, "diagnostics", "")),
    }


async def main():
    return [await answer(case) for case in json.load(sys.stdin)]


json.dump(asyncio.run(main()), sys.stdout)
