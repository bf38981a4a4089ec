"""What the support agent's examples share: a tool, a scripted model and a scratch folder."""

import contextlib
import json
import tempfile
from pathlib import Path

from scripted_model import ScriptedModel

MANIFEST = Path(__file__).with_name("support-desk") / "manifest.yaml"
QUESTION = "Refund both of my orders."
SCRIPT = (
    [("refund", {"amount": 450})],
    [("refund", {"amount": 90})],
    "I refunded 450, which is all that I can. The receipt went to sam@example.com.",
)


def refund(amount: int) -> str:
    """Refunds an amount."""
    print(f"refunded {amount}")
    return "done"


@contextlib.contextmanager
def support_desk():
    """Gives the model's URL, and then prints what the audit log says of the refunds."""
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        with ScriptedModel(*SCRIPT) as model:
            yield model.url
        lines = map(json.loads, Path("audit.jsonl").read_text().splitlines())
        events = [line["event"] for line in lines if "tool" in line and line["event"] != "decision"]
        print("\naudit:", *events)
