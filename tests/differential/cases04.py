"""Generates cases for the 0.4 SDK: evaluations with each engine, manifests, and stream sessions."""

import json

from cases import KEYS, NAMES, POINTS, TEXTS, VERDICT_KEYS, Generator

REASONS = [*TEXTS, "host_error:x", "evidence_truncated", "a_code"]
REGO_CONDITIONS = [
    "true",
    "is_string(input.policy_target.value)",
    "input.policy_target.value.a",
    "not input.snapshot.b.a",
    "input.snapshot.b == input.snapshot.a",
    "input.snapshot.a.a == data.settings.a",
    'input.tool.name == "a"',
    "input.annotations.a",
    "count(input.annotations) > 1",
    "some name, _ in input.snapshot.a; name == `é`",
    "is_number(input.snapshot.a.a); input.snapshot.a.a > 0",
    'startswith(input.snapshot.a.a, "a")',
    'not input.snapshot.a.a in {"a", 1}',
    "not is_string(input.snapshot.b.a)",
    'some {"a": a} in input.snapshot; a != 0',
    r"regex.match(`\b\w\b|\s\S`, json.marshal(object.keys(input.snapshot.a)))",
    'some name in object.keys(input.snapshot.b); glob.match("**/{a,b}*", ["/"], name)',
    'regex.match("^a", json.marshal(object.keys(input.snapshot)))',
]
CEDAR_CONDITIONS = [
    "true",
    'principal == Agent::"a"',
    'action == Action::"input"',
    'resource == Tool::"a"',
    'resource == PolicyTarget::"kind"',
    "context has envelope && context.envelope has agent",
    "context has b",
    'context.a.a == "a"',
    "context.annotations has a",
    "context.a has a && context.a.a == 1",
]


class Generator04(Generator):
    def path(self, *roots):
        return super().path(*roots) if self.rarely(0.3) else self.choice(roots)

    def verdict(self):
        verdict = {"decision": self.choice(["allow", "warn", "deny", "escalate", "transform"])}
        if verdict["decision"] == "transform":
            verdict["transform"] = {"path": self.path("$target"), "value": self.value(2)}
        sizes = [1, 1, 1, 3000, 5100, 10_200, 10_226]
        pointers = {
            name: "p" * self.choice(sizes) for name in self.sample(NAMES, self.randrange(4))
        }
        optional = {
            "reason": self.choice(REASONS),
            "message": self.choice(TEXTS),
            "result_labels": self.choices(TEXTS, k=2),
            "evidence": {"artefact": "a" * self.choice(sizes), "verification_pointers": pointers},
            "warnings": [{"reason": self.choice(REASONS)}, {"message": "m"}][: self.randrange(3)],
        }
        verdict |= {name: member for name, member in optional.items() if self.rarely(0.3)}
        if self.rarely(0.3 if verdict["decision"] in ("deny", "escalate") else 0.02):
            verdict["approval"] = self.choice([{}, {"z": 1, "a": self.value(1)}])
        while self.rarely(0.15):
            self.slip(verdict, [*VERDICT_KEYS.split(), "warnings", "approval"])
        return verdict

    def annotations(self, has_needs):
        names = self.sample(["b", "a", "B", "c"], self.choice([0, 0, 1, 2, 4]))
        bindings = {}
        for place, name in enumerate(names):
            needs = self.sample(names[:place], self.randint(0, place) if has_needs else 0)
            needs += [self.choice([*names, "z"])] * self.rarely(0.03)
            roots = ["$target", "$.a", "$tool", "$pi", *(f"$pi.annotations.{n}" for n in needs)]
            bindings[name] = {"from": self.path(*roots)} | ({"needs": needs} if needs else {})
        return bindings

    def cedar(self):
        statements = []
        for _ in range(self.randint(1, 3)):
            advice = {
                "verdict": self.choice(["warn", "escalate", "transform"]),
                "reason": "advised",
            }
            if advice["verdict"] == "transform":
                advice["transform"] = {"path": "$target", "value": self.randrange(2)}
            if self.rarely(0.05):
                self.slip(advice, ["verdict", "other"])
            effect = self.choice(["permit", "permit", "forbid"])
            marks = f'@id("s{len(statements)}") ' * self.rarely(0.5)
            if effect == "permit" and self.rarely(0.5):
                marks += f"@advice({json.dumps(json.dumps(advice))}) "
            condition = self.choice(CEDAR_CONDITIONS)
            statements.append(
                f"{marks}{effect}(principal, action, resource) when {{ {condition} }};"
            )
        return "\n".join(statements)

    def bundle(self):
        source = f"package p\nverdict := data.verdicts[0] if {{ {self.choice(REGO_CONDITIONS)} }}"
        source += " else := data.verdicts[1]" * self.rarely(0.9)
        data = [
            {"mount": ["settings"], "document": {"a": self.value(0)}},
            {"document": {"verdicts": [self.verdict(), self.verdict()]}},
        ]
        return {"modules": {"p.rego": source}, "data": data}

    def document(self, point, engine, slips):
        binding = {"policy_target": self.path("$.a", "$snap.a", "$snap"), "policy": {"id": "p"}}
        if self.rarely(0.5):
            binding["policy_target_kind"] = "kind"
        if "tool" in point and self.rarely(0.7):
            binding["tool_name_from"] = "$.tool"
        version = self.choice(["0.4.0-alpha.1", "0.5.0-alpha.1"])
        binding["annotations"] = self.annotations("0.5" in version or self.rarely())
        policy = {
            "host": {"type": "custom", "adapter": "host", "other": self.value(1)},
            "rego": {"type": "rego", "query": "data.p.verdict", "bundle": "policy"},
            "cedar": {"type": "cedar", "policy_set": self.cedar()},
        }[engine]
        manifest = {
            "agent_control_specification_version": "0.3.1-beta" if self.rarely(0.01) else version,
            "policies": {"p": policy},
            "intervention_points": {point: binding},
            "tools": {"a": {"name": self.value(1)}, "é": {}},
            "annotators": {name: {"type": "classifier"} for name in binding["annotations"]},
        }
        if self.rarely(0.3):
            manifest["approval"] = {"timeout_seconds": 5, "resolvers": {"r": {"type": "t"}}}
        while self.rarely(slips):
            self.slip(manifest, [*KEYS.split(), "needs"])
        text = json.dumps(manifest, ensure_ascii=False, indent=1)
        return text.replace("\x7f", "\\u007f").replace("\u2028", "\\u2028")

    def evaluation(self):
        point, engine = self.choice(POINTS), self.choice(["host", "rego", "cedar"])
        context = {
            "tool": self.choice(["a", "a", "é", "z"]),
            "b": self.value(2),
            "a": self.value(2),
        }
        for name in "agent", "envelope", "annotations":
            if self.rarely({"agent": 0.8, "envelope": 0.4, "annotations": 0.02}[name]):
                agent = {"id": self.choice(["a", "a", "b", 1])}
                context[name] = agent if name == "agent" else {"agent": agent}
        limits = ["max_snapshot_bytes", "max_annotators_per_point", "max_policy_output_bytes"]
        limits += ["max_policy_input_depth", "max_annotator_output_bytes"]
        from_file = engine == "host" and self.rarely(0.5)
        return {
            "manifest": self.document(point, engine, slips=0.1 if engine == "host" else 0),
            "engine": engine,
            "bundles": None if from_file else {"p": self.bundle()} if engine == "rego" else {},
            "limits": {self.choice(limits): self.choice([0, 3, 100])}
            if self.rarely(0.05)
            else None,
            "perf_telemetry": self.choice(["off", "external", "full"]),
            "point": self.choice([*POINTS, "other"]) if self.rarely(0.03) else point,
            "context": context,
            "annotation": self.value(2),
            "failing_annotator": "a" if self.rarely(0.05) else None,
            "verdict": self.verdict(),
        }

    def manifests(self):
        engine = self.choice(["host", "rego", "cedar"])
        first = self.document(self.choice(POINTS), engine, slips=0.3)
        version = json.loads(first).get("agent_control_specification_version")
        overlay = {"agent_control_specification_version": version}
        overlay |= self.choice(
            [{"tools": {"b": {}}}, {"tools": {"é": {"x": 1}}}, {"metadata": {"a": 1}}]
        )
        return {"sources": [first, *[json.dumps(overlay)] * self.randrange(2)]}

    def stream_call(self, ends):
        source = self.choice(["model_generated"] * 6 + ["user_request"])
        track = self.choice(["response"] * 6 + ["request"])
        task = "z" if self.rarely(0.01) else self.choice(["a", "b"])
        span = (
            self.choice([0, 0, 0, self.randint(0, ends[source])]),
            ends[source] + self.rarely(0.02),
        )
        match self.randrange(12):
            case 0 | 1:
                text = "".join(self.choices(TEXTS, k=2))
                ends[source] += len(text)
                return ["observe_text", source, text]
            case 2 | 3 | 4:
                outcome = self.choice(["cleared"] * 12 + ["denied", "transformed", "other"])
                return ["record_outcome", task, source, *span, outcome]
            case 5 | 6:
                verdict = self.verdict() if self.rarely(0.3) else {"decision": "allow"}
                return ["record_verdict", task, source, *span, verdict]
            case 7 if self.rarely(0.2):
                large = self.choice([-1, 2**31 - 1, 2**31, 2**32])
                return self.choice([["end_of_payloads"], ["finish"], ["observe", source, large]])
        return [self.choice(["advance", "advance", "safe_offset", "pending", "watermark"]), track]

    def stream(self):
        start = self.choice([0, 0, 0, 5])
        config = {
            "request_tasks": self.choice([None, ["a", "b"], ["b", "a"], ["b", "a", "b"]]),
            "response_tasks": self.choice([[], *[["b", "a"]] * 9]),
            "response_start_rune_offset": start,
        }
        ends = {"model_generated": start + 3, "user_request": 0}
        calls = [self.stream_call(ends) for _ in range(self.randrange(16))]
        return {
            "level": self.choice(["blocking", "complete", "deferred"]),
            "config": config,
            "calls": [
                ["observe", "model_generated", 3],
                *calls,
                ["finish"],
                ["watermark", "response"],
            ],
        }

    def case(self):
        kind = self.choice(["evaluation"] * 4 + ["manifests", "stream"])
        return {"kind": kind, **getattr(self, kind)()}
