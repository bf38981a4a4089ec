"""Generates manifests, snapshots and host answers. Most are valid; the rest have a slip or two."""

import json
import random
import struct

POINTS = ["input", "output", "pre_tool_call", "post_tool_call", "pre_model_call", "agent_startup"]
NAMES = ["a", "b", "a.b", "é", "", "😀", "\uff5e", "x y", "reason", "name"]
TEXTS = [*NAMES, "\x00\x1f\x7f", '"\\/', "\b\f\n\r\t", "\u2028", " ", "runtime_error:x", "allow"]
STEPS = [".a", ".b", ".é", ".x y", "[0]", "[1]", "[01]", '["a.b"]', '[""]', '["\\u0061"]']
BAD_STEPS = [".", "[", "]", "[-1]", "[*]", "['a']", "[ 0]", "..a", " ", '["a"]x', "[1e0]"]
YAML_SCALARS = r"""
yes No ~ null NULL TRUE tRUE 010 0o17 0x1F -0x1f 0b1 1_000 1e3 1. .5 +1 -0 0.10 1:30 2026-01-02
12e 1e999 '1' "\x41" 9223372036854775808 -.5E-1 0. 00.5 +.1 a#b
"""
KEYS = r"""
type query bundle adapter id from policy policy_target policy_target_kind tool_name_from
annotations annotator tools annotators approval metadata extends policy_set prompt
system_prompt_file default_resolver resolvers timeout_seconds on_timeout data other
"""
VERDICT_KEYS = r"""
decision reason message result_labels evidence transform effects path value
"""


class Generator(random.Random):
    def rarely(self, chance=0.1):
        return self.random() < chance

    def number(self):
        bits = struct.unpack("d", self.randbytes(8))[0]
        scaled = round(self.uniform(-10, 10), self.randint(0, 4)) * 10.0 ** self.randint(-9, 18)
        whole = self.choice([0, 1, -1, 2**53 + 1, -(2**63), 2**64 - 1])
        return self.choice([whole, scaled, -0.0, bits if bits - bits == 0 else 1.0])

    def value(self, depth):
        kind = self.randrange(7 if depth else 3)
        if kind == 3:
            return [self.value(depth - 1) for _ in range(self.randrange(3))]
        if kind > 3:
            names = ["a", *self.sample(NAMES, self.randrange(4))]
            return {name: self.value(depth - 1) for name in names}
        return [self.number(), self.choice(TEXTS), self.choice([True, False, None])][kind]

    def path(self, *roots):
        root = self.choice(["$", "$snap", "$pi", "$tool", "$policy_target", "$x", "", "$target"])
        steps = self.choices(STEPS[:1] * 12 + STEPS, k=self.choice([0] * 7 + [1, 1, 2]))
        bad = self.choice(BAD_STEPS) if self.rarely(0.03) else ""
        return (root if self.rarely(0.04) else self.choice(roots)) + "".join(steps) + bad

    def slip(self, document, keys):
        """Removes, replaces or adds one member somewhere."""
        place = document
        while (inner := [v for v in place.values() if isinstance(v, dict)]) and self.rarely(0.75):
            place = self.choice(inner)
        key = self.choice(list(place) if place and self.rarely(0.6) else keys)
        if self.rarely(0.25):
            place.pop(key, None)
        else:
            place[key] = self.choice([None, "", "text", 1, True, [], {}, self.value(1)])

    def manifest(self, point):
        binding = {"policy_target": self.path("$.a", "$snap.a", "$snap"), "policy": {"id": "p"}}
        if self.rarely(0.5):
            binding["policy_target_kind"] = self.choice(["kind", "é"])
        if "tool" in point and self.rarely(0.7):
            binding["tool_name_from"] = "$.tool"
        roots = "$policy_target", "$.a", "$tool", "$pi.policy_target", "$pi"
        annotators = self.sample(["b", "a", "B"], self.choice([0, 0, 1, 2]))
        binding["annotations"] = {name: {"from": self.path(*roots)} for name in annotators}
        policies = [
            {"type": "custom", "adapter": "host", "other": self.value(1)},
            {"type": "rego", "query": "data.p.verdict", "bundle": "policy"},
            {"type": "cedar", "policy_set": "permit(principal, action, resource);"},
            {"type": "test"},
        ]
        manifest = {
            "agent_control_specification_version": self.choice(["0.3.1-beta", "0.3.0-alpha-agt"]),
            "policies": {"p": self.choice(policies)},
            "intervention_points": {point: binding},
            "tools": {"a": {"scalar": "YAML_SCALAR", "name": self.value(1)}, "é": {}},
            "annotators": {name: {"type": "classifier"} for name in annotators},
            "approval": {"timeout_seconds": 5, "resolvers": {"r": {"type": "t"}}},
        }
        while self.rarely(0.25):
            self.slip(manifest, KEYS.split())
        text = json.dumps(manifest, ensure_ascii=False, indent=1).replace("\x7f", "\\x7f")
        return text.replace("\u2028", "\\u2028").replace(
            '"YAML_SCALAR"', self.choice(YAML_SCALARS.split())
        )

    def verdict(self):
        verdict = {"decision": self.choice(["allow", "warn", "deny", "escalate", "transform"])}
        if verdict["decision"] == "transform":
            verdict["transform"] = {"path": self.path("$policy_target"), "value": self.value(2)}
        optional = {
            "reason": self.choice(TEXTS),
            "message": self.choice(TEXTS),
            "result_labels": self.choices(TEXTS, k=2),
            "evidence": {"artefact": self.choice(TEXTS), "verification_pointers": {"a": "b"}},
        }
        verdict |= {name: member for name, member in optional.items() if self.rarely(0.3)}
        while self.rarely(0.25):
            self.slip(verdict, VERDICT_KEYS.split())
        return self.value(1) if self.rarely(0.01) else verdict

    def case(self):
        point = self.choice(POINTS)
        tool = self.value(0) if self.rarely() else self.choice(["a", "a", "é"])
        return {
            "manifest": self.manifest(point),
            "point": self.choice(POINTS) if self.rarely(0.02) else point,
            "mode": self.choice(["enforce", "enforce", "evaluate_only"]),
            "snapshot": {"tool": tool, "b": self.value(2), "a": self.value(3)},
            "annotation": self.value(2),
            "verdict": self.verdict(),
        }
