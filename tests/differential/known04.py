"""The differences from Microsoft's 0.4 package that docs/reference/differences.md lists."""

import json
import re


def facts(given):
    """Leaves out the wording of errors, and keeps the figures in a warning about evidence."""
    if isinstance(given, list):
        return [facts(item) for item in given]
    if not isinstance(given, dict):
        return given
    kept = {name: facts(member) for name, member in given.items() if name != "explanation"}
    if given.get("reason") == "evidence_truncated" and "sha256:" in given.get("message", ""):
        kept["message"] = re.findall(r"sha256:\w+|\d+|dropped", given["message"])
    elif given.get("kind") == "failed" or given.get("reason") == "runtime_error:annotation_failed":
        del kept["message"]
    return kept


def differing(ours, theirs):
    # As text, because Python holds 1, 1.0 and True equal.
    def text(answer, name):
        return json.dumps(facts(answer.get(name)), sort_keys=True)

    return sorted(
        name for name in ours.keys() | theirs.keys() if text(ours, name) != text(theirs, name)
    )


def outcome(case, answer):
    if case["kind"] == "stream":
        return f"stream, {answer['steps'][-1][1]['kind'] if 'steps' in answer else 'refused'}"
    if case["kind"] == "manifests":
        return f"manifest, {'refused' if answer['validated'] else 'valid'}"
    verdict = answer.get("verdict") or answer["load"]
    error = re.match(r"runtime_error:\w+", verdict.get("reason", ""))
    return (
        f"{case['engine']}, {verdict.get('raises') or (error[0] if error else verdict['decision'])}"
    )


def listed_difference(case, ours, theirs):
    """Names the entry of the migration page that explains a difference, if one does."""
    if case["kind"] == "stream":
        return in_stream(case, ours, theirs)
    if case["kind"] == "manifests":
        return in_manifest(ours, theirs)
    if "load" in ours or "load" in theirs:
        return in_load(ours.get("load"), theirs.get("load"))
    our_reason = ours["verdict"].get("reason")
    source = json.dumps(case["bundles"])
    if our_reason == FAILED and is_given_another_type(source, case["context"]):
        return "a Rego built-in that fails denies"
    if "must be {path, value}" in theirs["verdict"].get("explanation", ""):
        is_listed = list(ours["verdict"].get("transform", ())) == ["path"]
        return is_listed and "a transform to null is returned"
    if case["engine"] == "cedar" and our_reason == "runtime_error:policy_output_invalid":
        is_listed = case["manifest"].count("$target") > 1
        return is_listed and "two transforms of Cedar advice that differ deny"
    if case["engine"] == "rego" and as_floats(ours) == as_floats(theirs):
        return "Rego keeps a number's form"
    return None


FAILED = "runtime_error:policy_invocation_failed"


def is_given_another_type(source, context):
    a, b = context["a"], context["b"]
    if "startswith(" in source:
        return isinstance(a, dict) and not isinstance(a.get("a", ""), str)
    arguments = {"keys(input.snapshot.a)": a, "keys(input.snapshot.b)": b}
    return any(call in source and not isinstance(arguments[call], dict) for call in arguments)


def as_floats(answer):
    return json.loads(json.dumps(facts(answer)), parse_int=float)


def in_load(ours, theirs):
    if ours and theirs:
        return None
    if ours:
        stricter = r"type: is required|system_prompt"
        return re.search(stricter, ours["explanation"]) and "libacs refuses a few more manifests"
    laxer = r"value requires quoting|metadata: |a cedar binding carries only id|null is not allowed"
    return re.search(laxer, theirs["explanation"]) and "libacs loads more manifests"


def in_manifest(ours, theirs):
    found = None
    for name in set(differing(ours, theirs)) - {"codes"}:
        errors = [side[name] if "raises" in (side[name] or ()) else None for side in (ours, theirs)]
        if name == "parsed" and any(errors) and ours["validated"]:
            found = "parse_manifest takes other invalid manifests"
        elif not any(errors) or not (found := in_load(*errors)):
            return None
    return found


def in_stream(case, ours, theirs):
    for call, our_step, their_step in zip(
        case["calls"], ours["steps"], theirs["steps"], strict=True
    ):
        if facts(our_step) != facts(their_step):
            is_listed = call[0] == "record_verdict" and "does not parse" in str(their_step[0])
            return is_listed and "a stream session reads a malformed verdict in its own way"
    return None
