"""Answers cases from standard input with whichever agent_control_spec is installed."""

import json
import sys
import tempfile
from pathlib import Path

import agent_control_spec as acs


def attempt(work, *arguments, **options):
    try:
        returned = work(*arguments, **options)
    except Exception as error:
        return {"raises": type(error).__name__, "explanation": str(error)}
    return returned.to_wire() if hasattr(returned, "to_wire") else returned


class Host:
    def __init__(self, case):
        self.case, self.calls, self.events = case, [], []

    def dispatch(self, name, config, policy_input):
        self.calls.append([name, config, policy_input])
        if name == self.case["failing_annotator"]:
            raise KeyError(name)
        return self.case["annotation"]

    def warm(self, invocation):
        self.calls.append(invocation)

    def evaluate(self, invocation):
        self.calls.append(invocation)
        return self.case["verdict"]

    def emit(self, event):
        self.events.append(event | {"duration_ms": event["duration_ms"] is not None})


def evaluation(case):
    host = Host(case)
    options = {
        "annotator_dispatcher": host,
        "policy_dispatcher": host if case["engine"] == "host" else None,
        "telemetry_sink": host,
        "perf_telemetry": case["perf_telemetry"],
        "limits": case["limits"],
    }
    if case["bundles"] is not None:
        policy = attempt(
            acs.ActivatedPolicy.from_memory, case["manifest"], case["bundles"], **options
        )
    else:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "manifest.yaml")
            path.write_text(case["manifest"], encoding="utf-8")
            policy = attempt(acs.AcsInterceptor, str(path), **options)
    if isinstance(policy, dict):
        return {"load": policy}
    if case["bundles"] is None:
        verdict = attempt(policy.intercept, case["context"] | {"interception_point": case["point"]})
    else:
        verdict = attempt(policy.evaluate, case["point"], case["context"])
    return {"verdict": verdict, "calls": host.calls, "events": host.events}


def manifests(case):
    first = case["sources"][0]
    detailed = attempt(acs.validate_manifest_detailed, first)
    return {
        "validated": attempt(acs.validate_manifest, first),
        "codes": [found["code"] for found in detailed] if isinstance(detailed, list) else detailed,
        "parsed": attempt(acs.parse_manifest, first),
        "merged": attempt(acs.merge_manifests, case["sources"]),
    }


def stream(case):
    session = attempt(acs.StreamSession, case["level"], **case["config"])
    if isinstance(session, dict):
        return {"load": session}
    steps = [
        [attempt(getattr(session, method), *arguments), session.end_reason, session.transformed]
        for method, *arguments in case["calls"]
    ]
    return {"steps": steps, "config": session.config}


kinds = {"evaluation": evaluation, "manifests": manifests, "stream": stream}
json.dump([kinds[case["kind"]](case) for case in json.load(sys.stdin)], sys.stdout)
