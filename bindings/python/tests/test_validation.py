import pytest

from agent_control_specification.validation import (
    ArtifactValidationResult,
    parse_manifest,
    validate_acs_artifacts,
    validate_acs_manifest,
    validate_manifest,
    validate_manifest_overlay,
)
from support import DEMO

MANIFEST = DEMO.read_text()
REGO = (DEMO.parent / "policy/support.rego").read_text()


def test_sound_artifacts():
    assert validate_acs_manifest(MANIFEST).to_dict() == {"valid": True, "diagnostics": []}
    assert validate_acs_artifacts(MANIFEST, REGO) == ArtifactValidationResult(True, ())
    assert validate_acs_artifacts(parse_manifest(MANIFEST), {"a.rego": REGO.encode()}).valid
    assert validate_manifest(MANIFEST.encode()) is None
    assert parse_manifest(MANIFEST)["tools"]["refund"] == {"needs_approval_above": 100}


@pytest.mark.parametrize(
    ("manifest", "rego", "code"),
    [
        ("a: [", REGO, "manifest_parse_error"),
        (b"\xff", REGO, "manifest_parse_error"),
        (MANIFEST.replace("tools:", "tool:"), REGO, "manifest_schema_error"),
        (MANIFEST, {}, "rego_missing"),
        (MANIFEST.replace("0.3.1-beta", "9.9.9"), REGO, "manifest_semantic_error"),
        *((wrong, REGO, "manifest_input_invalid") for wrong in (None, 3, [MANIFEST], object())),
        *((MANIFEST, wrong, "rego_input_invalid") for wrong in (None, 3, [REGO], object())),
        *((MANIFEST, wrong, "rego_input_invalid") for wrong in ({"a": object()}, {3: REGO})),
        (MANIFEST, REGO + "# \ud800", "rego_encoding_error"),
        (MANIFEST, {"\ud800": REGO}, "rego_encoding_error"),
        (MANIFEST + "# \ud800", REGO, "manifest_parse_error"),
        (MANIFEST, "package support\nverdict := {", "rego_parse_error"),
    ],
)
def test_problems_are_reported_and_not_raised(manifest, rego, code):
    result = validate_acs_artifacts(manifest, rego)
    assert (result.valid, result.diagnostics[0].code) == (False, code)
    assert ArtifactValidationResult.from_mapping(result.to_dict()) == result


def test_a_misspelt_member_is_reported_with_its_place():
    result = validate_acs_artifacts(MANIFEST, REGO.replace("input.tool.name", "input.tol.name", 1))
    [problem] = result.warnings
    assert (problem.source, problem.line) == ("policy.rego", 5)


def test_only_an_overlay_may_be_partial():
    partial = 'agent_control_specification_version: "0.3.1-beta"\ntools: {a: {}}'
    assert validate_manifest_overlay(partial) is None
    with pytest.raises(RuntimeError, match="intervention_points"):
        validate_manifest(partial)
    with pytest.raises(RuntimeError, match="manifest_invalid"):
        parse_manifest("a: [")
