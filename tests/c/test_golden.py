"""The golden corpus, through the calls and callbacks of relay.c."""

import json
import subprocess
import threading
from pathlib import Path

import pytest

CASES = [
    pytest.param(case, file.name == "vectors.json", id=f"{file.stem}: {case['name']}")
    for file in sorted((Path(__file__).parents[1] / "golden").glob("*.json"))
    for case in json.loads(file.read_bytes())
]
assert CASES


class Relay:
    def __init__(self, process):
        self.process = process

    def send(self, kind, text=""):
        data = text.encode()
        self.process.stdin.write(f"{kind}{len(data)}\n".encode() + data)
        self.process.stdin.flush()

    def receive(self):
        head = self.process.stdout.readline().decode()
        assert head, "the C program ended"
        return head[0], self.process.stdout.read(int(head[1:])).decode()


@pytest.fixture(scope="module")
def relay(build):
    with subprocess.Popen(
        [build("relay.c")], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as process:
        watchdog = threading.Timer(300, process.kill)
        watchdog.start()
        yield Relay(process)
    watchdog.cancel()
    assert process.returncode == 0, "a sanitizer found something"


def configuration(case, folder):
    if "files" not in case:
        source = {key: case[key] for key in ("manifest", "manifest_chain") if key in case}
        return source | case.get("options", {})
    for name, text in (case["files"] | {"manifest.yaml": case["manifest"]}).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode())
    return {"manifest_path": str(folder / "manifest.yaml")} | case.get("options", {})


def evaluate(relay, case):
    relay.send(
        "e",
        json.dumps(
            {key: case[key] for key in ("intervention_point", "mode", "snapshot") if key in case}
        ),
    )
    canonical_input = None
    while (message := relay.receive())[0] != "R":
        kind, step = message[0], json.loads(message[1])
        output = (
            case["annotator_outputs"].get(step["name"])
            if kind == "A"
            else case.get("policy_output")
        )
        if kind == "P" and output is not None:
            canonical_input = step["invocation"]["canonical_input"]
        relay.send("f" if output is None else "o", output or "")

    result = json.loads(message[1])
    verdict = result["verdict"]
    # The example host and docs/c.md rely on this start.
    assert message[1].startswith('{"verdict":{"decision":"' + verdict["decision"] + '"')
    return result.get("diagnostics", []), {
        "decision": verdict["decision"],
        "reason": verdict.get("reason"),
        "message": verdict.get("message"),
        "result_labels": verdict.get("result_labels", []),
        "transform_applied": result["transformed_policy_target_applied"],
        "transformed": result["transformed_policy_target"],
        "canonical_input": canonical_input,
        "input_identity": result["input_identity"],
        "enforced_identity": result["enforced_identity"],
    }


def spell(diagnostic):
    place = ":".join(
        str(diagnostic[key]) for key in ("file", "line", "column") if key in diagnostic
    )
    return f"{place}: {diagnostic['message']}"


@pytest.mark.parametrize(("case", "always_dispatches"), CASES)
def test_case(case, always_dispatches, relay, tmp_path):
    if "annotator_outputs" in case:
        relay.send("a")
    if always_dispatches or "policy_output" in case:
        relay.send("p")
    relay.send("n", json.dumps(configuration(case, tmp_path)))
    if error := json.loads(relay.receive()[1]).get("error"):
        told, got = error["message"], {"load_error": error["reason"]}
    else:
        assert "load_error" not in case["expect"]
        diagnostics, got = evaluate(relay, case)
        told = "\n".join(map(spell, diagnostics))

    expected = dict(case["expect"])
    for text in expected.pop("mentions", []):
        assert text in told
    for text in expected.pop("omits", []):
        assert text not in told
    assert {key: got.get(key, "missing") for key in expected} == expected, told
