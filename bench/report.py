"""The benchmark's figures as Markdown tables and an SVG chart."""

from collections.abc import Iterable

from workloads import Workload

Figures = dict[str, float]
Results = dict[str, dict[str, Figures]]  # by workload, then by side

NAMES = {"python": "libacs", "0.4": "Rust 0.4", "0.3.1": "Rust 0.3.1"}
GUARDED = ("small", "64kb-ascii", "1mb-ascii")
CORE = (*GUARDED, "rules", "1mb-escapes", "1mb-ascii-search", "10mb", "match", "redact")
CHARTED = (
    *("small", "conditions", "rules", "64kb-ascii", "64kb-japanese-last", "1mb-escapes"),
    *("1mb-ascii-search", "match", "redact"),
)


def duration(nanoseconds: float) -> str:
    amount, unit = (
        (nanoseconds / 1e6, "ms") if nanoseconds >= 999_500 else (nanoseconds / 1e3, "µs")
    )
    return f"{amount:.{0 if amount >= 100 else 1}f} {unit}"


def timing(figures: Figures | None) -> str:
    return f"{duration(figures['median_ns'])} ({duration(figures['p99_ns'])})" if figures else "-"


def ratio(slower: Figures | None, faster: Figures) -> str:
    if not slower:
        return "-"
    times = slower["median_ns"] / faster["median_ns"]
    return f"{times:,.{0 if times >= 100 else 1 if times >= 10 else 2}f}x"


def table(title: str, header: str, rows: Iterable[list[str]]) -> str:
    lines = [f"| {header} |", "|---" * (header.count("|") + 1) + "|"]
    return "\n".join([f"### {title}", "", *lines, *(f"| {' | '.join(row)} |" for row in rows), ""])


def python_row(title: str, sides: dict[str, Figures]) -> list[str]:
    ours, peer = sides["python"], sides.get("0.4")
    seen = "{lowest:.1f} to {highest:.1f}".format_map(sides["speed-up"]) if peer else "-"
    return [title, timing(ours), timing(peer), ratio(peer, ours), seen]


def core_row(title: str, sides: dict[str, Figures]) -> list[str]:
    core, resources = sides["core"], sides["resources"]
    return [
        *(title, timing(core), ratio(core, sides["opa"]), ratio(core, sides["hash"])),
        f"{resources['two_thread_speedup']:.2f}x",
        f"{resources['allocated_bytes'] / 1e3:,.0f} KB",
    ]


def release_row(title: str, ours: Figures, released: Figures) -> list[str]:
    return [title, timing(ours), timing(released), ratio(released, ours)]


def tables(cases: list[Workload], stock: list[Workload], results: Results) -> str:
    small = results["small"]
    others = {name: small[name] for name in ["Node", ".NET", "Rust"] if name in small}
    bindings = {"Python": small["python"]} | others
    return "\n".join(
        [
            table(
                "From Python",
                "Workload | libacs | Rust 0.4 | Speed-up | Range of the rounds",
                (python_row(case.title, results[case.name]) for case in cases),
            ),
            table(
                "Beside 0.3.1, from Python",
                "Workload | libacs | Rust 0.3.1 | Speed-up",
                (
                    release_row(c.title, results[c.name]["python"], results[c.name]["0.3.1"])
                    for c in cases
                    if c.name in GUARDED
                ),
            ),
            table(
                "The 0.4 API, on the small tool call",
                "Verdict | libacs | Rust 0.4 | Speed-up",
                [
                    release_row("Allow", small["spec"], small["0.4"]),
                    release_row("Deny", small["spec, denied"], small["0.4, denied"]),
                ],
            ),
            table(
                "An allowed `run_tool`, from Python",
                "Workload | libacs | The last release | Speed-up",
                (
                    release_row(c.title, results[c.name]["guarded"], results[c.name]["release"])
                    for c in cases
                    if c.name in GUARDED
                ),
            ),
            table(
                "Both stock redaction lists over 1 MB, from Python",
                "Text | libacs | The last release | Speed-up",
                (
                    release_row(c.title, results[c.name]["python"], results[c.name]["release"])
                    for c in stock
                ),
            ),
            table(
                "Go core",
                "Workload | Time | Over bare OPA | Over the hash | Two threads | Allocated",
                (core_row(case.title, results[case.name]) for case in cases if case.name in CORE),
            ),
            table(
                "Bindings, on the small tool call",
                "Binding | Time | Over the Go core | Over bare OPA",
                (
                    [name, timing(own), ratio(own, small["core"]), ratio(own, small["opa"])]
                    for name, own in bindings.items()
                ),
            ),
            table(
                "Start-up and size, in Python",
                "Package | Import to first decision | Memory then | Memory under load | Installed",
                (
                    [NAMES[side], f"{figures['first_decision_ms']:.0f} ms"]
                    + [f"{figures[key]:.0f} MB" for key in ["first_mb", "busy_mb", "size_mb"]]
                    for side, figures in results["startup"].items()
                ),
            ),
        ]
    )


def chart(cases: list[Workload], results: Results) -> str:
    """Draws a pair of bars for each workload, scaled to the slower one."""
    compared = [case for case in cases if case.name in CHARTED]
    height = 52 * (len(compared) + 1)
    shapes = ['<text x="16" y="26" font-weight="bold">Median time of a decision from Python</text>']
    for row, case in enumerate(compared):
        top = 48 + 52 * row
        times = {side: results[case.name][side]["median_ns"] for side in ["python", "0.4"]}
        shapes.append(f'<text x="16" y="{top + 24}">{case.title}</text>')
        for side, y, colour in [("python", top, "#1f6feb"), ("0.4", top + 20, "#9aa4af")]:
            width = round(340 * times[side] / max(times.values()))
            label = f"{NAMES[side]}: {duration(times[side])}"
            shapes.append(f'<rect x="330" y="{y}" width="{width}" height="17" fill="{colour}"/>')
            shapes.append(f'<text x="{336 + width}" y="{y + 13}">{label}</text>')
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="810" height="{height}"'
            ' font-family="sans-serif" font-size="13">',
            '<rect width="100%" height="100%" fill="white"/>',
            *shapes,
            "</svg>\n",
        ]
    )
