"""The differences from Microsoft's 0.3.1 package that docs/reference/differences.md lists."""

import hashlib
import json
import re


def differing(ours, theirs):
    # As text, because Python holds 1, 1.0 and True equal.
    def text(answer, name):
        return json.dumps(answer.get(name), sort_keys=True)

    names = (ours.keys() | theirs.keys()) - {"explanation"}
    return sorted(name for name in names if text(ours, name) != text(theirs, name))


def outcome(_, answer):
    is_error = answer.get("identities", [None])[0] is None
    return (answer.get("load_error") or answer["reason"] or "") if is_error else answer["decision"]


def listed_difference(_, ours, theirs):
    """Names the entry of the migration page that explains a difference, if one does."""
    if "load_error" in ours:
        is_listed = re.search(r"resolvers\..*type: is required", ours["explanation"])
        return is_listed and "a resolver's type cannot be null"
    if "load_error" in theirs:
        is_listed = re.search("unit value|system.prompt", theirs["explanation"])
        return is_listed and "a null setting is an absent one"
    match differing(ours, theirs):
        case ["identities"] if theirs["identities"] == [ours["identities"][1]] * 2:
            canonical = theirs["calls"][-1]["canonical_input"].encode()
            is_listed = ours["identities"][0] == f"sha256:{hashlib.sha256(canonical).hexdigest()}"
            return is_listed and "input_identity is of the input before its transform"
        case ["reason"] if theirs["reason"] == "runtime_error:policy_output_invalid":
            is_listed = ours["reason"].startswith("runtime_error:transform_")
            return is_listed and "a bad transform has a transform reason"
        case ["message"] if ours["reason"] == "runtime_error:annotation_failed":
            return "a runtime error's message has no detail"
    return None
