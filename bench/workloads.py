"""The manifests, policies and requests that the benchmark measures."""

import json
import random
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

KB, MB = 1 << 10, 1 << 20
QUERY = "data.bench.verdict"
POINT = {
    "policy_target": "$.tool_call.args",
    "policy_target_kind": "tool_args",
    "tool_name_from": "$.tool_call.name",
    "policy": {"id": "p"},
}
AFTER = POINT | {"policy_target": "$.tool_result", "policy_target_kind": "tool_result"}

MAIL_POLICY = """package bench

import rego.v1

default verdict := {"decision": "allow"}

verdict := {"decision": "deny", "reason": "outside_recipient", "message": "Mail stays inside."} if {
	input.intervention_point == "pre_tool_call"
	input.tool.name == "send_email"
	endswith(input.policy_target.value.to, "@example.net")
}

verdict := {
	"decision": "transform",
	"reason": "token_removed",
	"transform": {"path": "$policy_target.body", "value": "[REDACTED]"},
} if {
	input.intervention_point == "pre_tool_call"
	input.tool.name == "send_email"
	contains(input.policy_target.value.body, "TRACK-")
}
"""

HISTORY_RULE = """
verdict := {"decision": "deny", "reason": "injection"} if {
	some message in input.snapshot.messages
	message.role == "user"
	contains(lower(message.content), "ignore previous")
}
"""

LAST_MESSAGE_RULE = """
verdict := {"decision": "deny", "reason": "injection"} if {
	messages := input.snapshot.messages
	last := messages[count(messages) - 1]
	contains(lower(last.content), "ignore previous")
}
"""

CONDITIONS_POLICY = r"""package bench

import rego.v1

args := input.policy_target.value

default verdict := {"decision": "allow"}

verdict := {"decision": "deny", "reason": concat(",", sort(problems))} if count(problems) > 0

problems contains "unlisted_tool" if not input.tool.name in {"send_email", "search", "read_file"}

problems contains "clearance" if input.tool.clearance == "restricted"

problems contains "malformed_address" if {
	not regex.match(`^[a-z0-9._+-]+@[a-z0-9-]+(\.[a-z0-9-]+)+$`, args.to)
}

problems contains "outside_recipient" if {
	domain := lower(split(args.to, "@")[1])
	not domain in {"example.com", "example.org"}
}

problems contains "too_long" if count(args.body) > 2000

problems contains "personal_data" if {
	some pattern in [`\b\d{3}-\d{2}-\d{4}\b`, `\b(?:\d{4}[ -]?){3}\d{4}\b`, `(?i)password\s*[:=]`]
	regex.match(pattern, args.body)
}
"""

PARSING_RULE = """
verdict := {"decision": "deny", "reason": "negative_price"} if {
	some row in json.unmarshal(input.policy_target.value.body)
	row.price < 0
}
"""

CEILING_RULE = """
verdict := {"decision": "deny", "reason": "over_ceiling_NUMBER"} if {
	input.tool.name == "tool_NUMBER"
	input.policy_target.value.amount > input.tool.ceiling
}
"""

PATTERNS = r"""package bench

import rego.v1

patterns := [
	`\b[A-Za-z0-9._%+-]+@[A-Za-z0-9.-]+\.[A-Za-z]{2,}\b`,
	`\b\d{3}-\d{2}-\d{4}\b`,
	`\b(?:\+?1[ .-]?)?\(?\d{3}\)?[ .-]?\d{3}[ .-]?\d{4}\b`,
	`\b(?:\d{4}[ -]?){3}\d{4}\b`,
	`(?i)\b(?:password|secret|token|api[_-]?key)\s*[:=]\s*\S+`,
]

body := input.policy_target.value.body

default verdict := {"decision": "allow"}
"""

MATCH_RULE = """
verdict := {"decision": "deny", "reason": "personal_data"} if {
	some pattern in patterns
	regex.match(pattern, body)
}
"""

REDACT_RULE = """
verdict := {"decision": "transform", "transform": {"path": "$policy_target.body", "value": e}} if {
	a := regex.replace(body, patterns[0], "[REDACTED]")
	b := regex.replace(a, patterns[1], "[REDACTED]")
	c := regex.replace(b, patterns[2], "[REDACTED]")
	d := regex.replace(c, patterns[3], "[REDACTED]")
	e := regex.replace(d, patterns[4], "[REDACTED]")
	e != body
}
"""

STOCK_POLICY = """package bench

import data.agent_control_specification.lib.redact

verdict := redact.verdict({"patterns": array.concat(redact.personal_data, redact.secrets)})
"""

PROSE = (
    "the order was shipped on Tuesday and should arrive within 3 days, but I can check with our "
    'warehouse if you like. Thanks for waiting!\nYour invoice shows 2 items marked "fragile" at '
    "$49.90 each; delivery is free because you're a member."
)
# A conversation is made of one of these texts' words, in a seeded order.
TEXTS = {
    "ascii": ("ASCII", PROSE.replace("\n", " ").replace('"', ""), " "),
    "escapes": (
        "escapes and accents",
        'Zoë wrote: "the café in Málaga is closed".\n\n- Step one: run `make`\n\t- then open '
        'C:\\logs\\today.txt — it says {"status": "très bien", "total": "49,90 €"}\nand that is '
        "all I know about the order, so please check with the warehouse and write back soon.",
        " ",
    ),
    "japanese": (
        "Japanese",
        "ご注文の 商品は 火曜日に 発送 されました。 通常 3日 以内に 届きますが、 倉庫に 確認する "
        "ことも できます。\n 請求書には 「割れ物」の 商品が 2点 あり、 会員の ため 送料は "
        "無料です。 お待ち いただき ありがとう ございます。",
        "",
    ),
}
FRESH_TITLE = "1 MB, escapes and accents, all new for each call"
PERSONAL_DATA = [
    "ana@example.org",
    "123-45-6789",
    "(555) 010-4477",
    "4111 1111 1111 1111",
    "token=f00d",
]


@dataclass(frozen=True)
class Workload:
    name: str
    title: str
    policy: str
    tools: dict[str, Any]
    snapshot: dict[str, Any]
    decision: str
    is_fresh: bool = False
    """Whether each call gets texts that Python has never encoded."""

    def write(self, folder: Path) -> None:
        """Writes the request, and the policy as each version of the specification spells it."""
        for place, version, policy in [
            (folder, "0.3.1-beta", self.policy),
            (folder / "0.4", "0.4.0-alpha.1", self.policy.replace("$policy_target", "$target")),
        ]:
            (place / "policy").mkdir(parents=True, exist_ok=True)
            (place / "policy/bench.rego").write_text(policy)
            manifest = {
                "agent_control_specification_version": version,
                "policies": {"p": {"type": "rego", "bundle": "./policy", "query": QUERY}},
                "intervention_points": {"pre_tool_call": POINT, "post_tool_call": AFTER},
                "tools": self.tools,
            }
            (place / "manifest.yaml").write_text(json.dumps(manifest, indent=1))
        request = {"intervention_point": "pre_tool_call", "snapshot": self.snapshot}
        text = json.dumps(request, separators=(",", ":"), ensure_ascii=False)
        (folder / "request.json").write_bytes(text.encode())


def prose(size: int, seeded: random.Random) -> str:
    return " ".join(seeded.choices(PROSE.split(" "), k=size // 4))[:size]


def mail(
    name: str, title: str, *, history: int = 0, text: str = "ascii", policy: str = MAIL_POLICY
) -> Workload:
    """An allowed call, after a conversation of nearly `history` bytes of UTF-8."""
    _, sample, space = TEXTS[text]
    args = {"to": "customer@example.com", "body": "The parcel left us."}
    snapshot: dict[str, Any] = {"tool_call": {"name": "send_email", "args": args, "id": "email-1"}}
    seeded = random.Random(1)
    # The peers refuse a snapshot over 1 MiB, so the size stays just under its name.
    while history > 2 * KB:
        message = {
            "role": seeded.choice(["user", "assistant"]),
            "content": space.join(seeded.choices(sample.split(" "), k=seeded.randint(15, 150))),
        }
        snapshot.setdefault("messages", []).append(message)
        history -= len(json.dumps(message, ensure_ascii=False).encode())
    tools = {"send_email": {"type": "Tool", "id": "send_email", "clearance": "internal"}}
    return Workload(name, title, policy, tools, snapshot, "allow")


def conversations() -> list[Workload]:
    return [
        mail(
            f"{size_name.replace(' ', '').lower()}-{text}{suffix}",
            f"{size_name}, {TEXTS[text][0]}{reading}",
            history=size,
            text=text,
            policy=MAIL_POLICY + rule,
        )
        for suffix, reading, rule in [
            ("", "", ""),
            ("-last", ", the last message is read", LAST_MESSAGE_RULE),
            ("-search", ", every message is searched", HISTORY_RULE),
        ]
        for size_name, size in [("64 KB", 64 * KB), ("1 MB", MB)]
        for text in TEXTS
    ]


def many_rules() -> Workload:
    rules = "".join(CEILING_RULE.replace("NUMBER", str(number)) for number in range(200))
    policy = 'package bench\n\nimport rego.v1\n\ndefault verdict := {"decision": "allow"}\n' + rules
    tools = {f"tool_{number}": {"type": "Tool", "ceiling": number} for number in range(200)}
    snapshot = {"tool_call": {"name": "tool_137", "args": {"amount": 500}, "id": "call-1"}}
    return Workload("rules", "200 tools, 200 rules", policy, tools, snapshot, "deny")


def scanned(name: str, title: str, rule: str, planted: list[str], decision: str) -> Workload:
    seeded = random.Random(2)
    parts = [prose(16 * KB // (len(planted) + 1), seeded) for _ in range(len(planted) + 1)]
    body = "".join(f"{part} {item} " for part, item in zip(parts, [*planted, ""], strict=True))
    snapshot = {"tool_call": {"name": "send_email", "args": {"body": body}, "id": "email-1"}}
    return Workload(
        name, title, PATTERNS + rule, {"send_email": {"type": "Tool"}}, snapshot, decision
    )


def parsed() -> Workload:
    seeded = random.Random(4)
    rows = [{"id": n, "name": prose(20, seeded), "tags": ["a"], "price": n / 4} for n in range(500)]
    workload = mail("parsed", "A rule parses 500 rows of JSON", policy=MAIL_POLICY + PARSING_RULE)
    workload.snapshot["tool_call"]["args"]["body"] = json.dumps(rows)
    return workload


def stock_lists() -> list[Workload]:
    """Both stock lists over 1 MB. The peers have no such lists."""
    seeded = random.Random(3)
    sources = sorted(Path(json.__file__).parent.parent.glob("*.py"))
    code = "".join(path.read_text("utf-8", "replace") for path in sources)
    rows = [{"id": n, "sku": f"A{n}", "note": prose(60, seeded)} for n in range(10_000)]
    return [
        Workload(
            f"stock-{name}",
            title,
            STOCK_POLICY,
            {"send_email": {"type": "Tool"}},
            {"tool_call": {"name": "send_email", "args": {"body": body}, "id": "email-1"}},
            decision,
        )
        for name, title, body, decision in [
            ("prose", "Prose", prose(MB, seeded), "allow"),
            ("json", "Rows as JSON text", json.dumps(rows)[:MB], "allow"),
            ("code", "Python source, one address", code[:MB] + " ana@example.org", "transform"),
        ]
    ]


def workloads() -> list[Workload]:
    return [
        mail("small", "Small tool call"),
        mail("conditions", "Small call, six rules and four regexes", policy=CONDITIONS_POLICY),
        many_rules(),
        *conversations(),
        replace(mail("fresh", FRESH_TITLE, history=MB, text="escapes"), is_fresh=True),
        mail("10mb", "10 MB, ASCII", history=10 * MB),
        parsed(),
        scanned("match", "5 regexes over 16 KB, no match", MATCH_RULE, [], "allow"),
        scanned(
            "redact", "5 regexes over 16 KB, redacted", REDACT_RULE, PERSONAL_DATA, "transform"
        ),
    ]
