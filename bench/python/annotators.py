"""Times a point with three annotators that take 100 ms each, and prints a table."""

import asyncio
import statistics
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from agent_control_specification import AgentControl

DELAY = 0.1
NAMES = ("harm", "injection", "language")


class Service(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        time.sleep(DELAY)
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"{}")

    def log_message(self, *_: Any) -> None:
        pass


class Own:
    async def dispatch(self, *_: Any) -> dict[str, Any]:
        await asyncio.sleep(DELAY)
        return {}


def manifest(url: str) -> dict[str, Any]:
    annotations = {name: {"from": "$policy_target"} for name in NAMES}
    return {
        "agent_control_specification_version": "0.3.1-beta",
        "annotators": {name: {"type": "endpoint", "url": url} for name in NAMES},
        "policies": {"p": {"type": "test", "verdict": {"decision": "allow"}}},
        "intervention_points": {
            "input": {"policy_target": "$.input", "policy": {"id": "p"}, "annotations": annotations}
        },
    }


async def median_ms(control: AgentControl) -> float:
    samples = []
    for _ in range(11):
        started = time.perf_counter()
        result = await control.evaluate_intervention_point("input", {"input": "Hello"})
        samples.append(time.perf_counter() - started)
        if result.verdict.decision != "allow":
            raise SystemExit(str(result.diagnostics))
    return statistics.median(samples) * 1000


with ThreadingHTTPServer(("127.0.0.1", 0), Service) as server:
    threading.Thread(target=server.serve_forever, daemon=True).start()
    document = manifest(f"http://127.0.0.1:{server.server_port}")
    print("| Three annotators of 100 ms | The decision |\n|---|---|")
    for title, control in {
        "Bundled": AgentControl.from_native(document),
        "The host's own": AgentControl.from_native(document, Own()),
        "The host's own, with `concurrent_annotators`": AgentControl.from_native(
            document, Own(), concurrent_annotators=True
        ),
    }.items():
        print(f"| {title} | {asyncio.run(median_ms(control)):.0f} ms |")
    server.shutdown()
