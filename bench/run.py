"""Measures every side on every workload, in turns, and prints the tables. Use `make bench`."""

import argparse
import json
import shlex
import statistics
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from typing import Any

import report
from workloads import Workload, stock_lists, workloads

HERE = Path(__file__).parent
Figures = dict[str, Any]


def measure(*command: object) -> Figures:
    output = subprocess.run([*map(str, command)], check=True, stdout=subprocess.PIPE).stdout
    figures: Figures = json.loads(output)
    return figures


def medians(rounds: list[Figures]) -> Figures:
    numbers = [key for key, value in rounds[0].items() if not isinstance(value, str)]
    return {key: statistics.median(figures[key] for figures in rounds) for key in numbers}


def one_round(workload: Workload, tools: argparse.Namespace) -> dict[str, Figures]:
    folder = tools.folder / workload.name
    manifest, request = folder / "manifest.yaml", folder / "request.json"
    sides: dict[str, Figures] = measure(tools.go, folder) if workload.name in report.CORE else {}
    flags = ["--fresh"] * workload.is_fresh
    sides["python"] = measure(tools.python, HERE / "python/bench.py", manifest, request, *flags)
    # The peers refuse a snapshot over 1 MiB.
    if workload.name != "10mb":
        newer = folder / "0.4/manifest.yaml"
        sides["0.4"] = measure(tools.peer_04, HERE / "peer.py", "0.4", newer, request, *flags)
        sides["speed-up"] = {"times": sides["0.4"]["median_ns"] / sides["python"]["median_ns"]}
    if workload.name in report.GUARDED:
        sides["0.3.1"] = measure(tools.peer_031, HERE / "peer.py", "0.3.1", manifest, request)
    if workload.name == "small":
        sides["spec"] = measure(tools.python, HERE / "peer.py", "0.4", newer, request)
        denied = folder / "denied.json"
        denied.write_text(request.read_text().replace("@example.com", "@example.net"))
        for side, python in [("spec, denied", tools.python), ("0.4, denied", tools.peer_04)]:
            sides[side] = measure(python, HERE / "peer.py", "0.4", newer, denied)
            if sides[side].pop("decision") != "deny":
                sys.exit(f"{side} did not deny")
        for name, command in tools.binding:
            sides[name] = measure(*shlex.split(command), manifest, request)
    if workload.name in report.GUARDED:
        for side, python in [("guarded", tools.python), ("release", tools.release)]:
            sides[side] = measure(python, HERE / "python/guarded.py", manifest, request)
    return checked(workload, sides)


def checked(workload: Workload, sides: dict[str, Figures]) -> dict[str, Figures]:
    for side, figures in sides.items():
        if figures.get("decision", workload.decision) != workload.decision:
            sys.exit(f"{workload.name}: {side} gave {figures['decision']}, not {workload.decision}")
    return sides


def against_release(workload: Workload, tools: argparse.Namespace) -> dict[str, Figures]:
    files = [tools.folder / workload.name / name for name in ["manifest.yaml", "request.json"]]
    pythons = {"python": tools.python, "release": tools.release}
    sides = {
        side: measure(python, HERE / "python/bench.py", *files) for side, python in pythons.items()
    }
    return checked(workload, sides)


def startups(tools: argparse.Namespace) -> dict[str, Figures]:
    small = tools.folder / "small"
    return {
        side: measure(python, HERE / "startup.py", name, small / manifest, small / "request.json")
        for side, python, name, manifest in [
            ("python", tools.python, "agent_control_specification", "manifest.yaml"),
            ("0.4", tools.peer_04, "agent_control_spec", "0.4/manifest.yaml"),
            ("0.3.1", tools.peer_031, "agent_control_specification", "manifest.yaml"),
        ]
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ["folder", "go", "python", "release", "peer-04", "peer-031"]:
        parser.add_argument(f"--{name}", type=Path, required=True)
    parser.add_argument("--binding", nargs=2, action="append", default=[], help="name, command")
    parser.add_argument("--rounds", type=int, default=5)
    tools = parser.parse_args()

    cases, stock = workloads(), stock_lists()
    rounds: dict[str, dict[str, list[Figures]]] = defaultdict(lambda: defaultdict(list))
    for workload in cases + stock:
        workload.write(tools.folder / workload.name)
    for number in range(1, tools.rounds + 1):
        print(f"round {number} of {tools.rounds}", file=sys.stderr)
        measured = {workload.name: one_round(workload, tools) for workload in cases}
        measured |= {workload.name: against_release(workload, tools) for workload in stock}
        for name, sides in (measured | {"startup": startups(tools)}).items():
            for side, figures in sides.items():
                rounds[name][side].append(figures)
    results = {
        name: {side: medians(figures) for side, figures in sides.items()}
        for name, sides in rounds.items()
    }
    for name, sides in rounds.items():
        if seen := [figures["times"] for figures in sides.get("speed-up", ())]:
            results[name]["speed-up"] |= {"lowest": min(seen), "highest": max(seen)}
    print(report.tables(cases, stock, results))
    (tools.folder / "chart.svg").write_text(report.chart(cases, results), encoding="utf-8")


main()
