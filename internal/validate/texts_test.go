package validate_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/libacs/libacs/internal/validate"
	"github.com/libacs/libacs/wire/value"
)

const goodModule = header + defaultRule

func call(t *testing.T, manifest string, rego any) validate.Report {
	arguments, err := value.From(map[string]any{"manifest": manifest, "rego": rego})
	require.NoError(t, err)
	report, err := validate.Texts(arguments)
	require.NoError(t, err)
	return report.(validate.Report)
}

func codes(diagnostics []validate.Diagnostic) (codes []string) {
	for _, diagnostic := range diagnostics {
		codes = append(codes, diagnostic.Code)
	}
	return codes
}

func TestValidateTexts(t *testing.T) {
	type modules = map[string]any
	many := modules{}
	for i := range 65 {
		many[fmt.Sprint(i)] = "package p"
	}
	twoPolicies := strings.Replace(manifestText, "policies:\n", "policies:\n  q: {type: rego, bundle: other, query: data.p.verdict}\n", 1)
	for _, tc := range []struct {
		name, manifest   string
		rego             any
		errors, warnings string
	}{
		{"manifest alone", manifestText, nil, "", ""},
		{"manifest and module", manifestText, modules{"p.rego": goodModule}, "", ""},
		{"overlay", "agent_control_specification_version: 0.3.1-beta\nextends: [absent.yaml]\n", modules{"p.rego": goodModule}, "", ""},
		{"not YAML", "a: [", nil, "manifest_parse_error", ""},
		{"not a mapping", "- a", nil, "manifest_root_invalid", ""},
		{"unknown key", manifestText + "tols: {}\n", nil, "manifest_schema_error", ""},
		{"unknown policy", strings.Replace(manifestText, "id: p", "id: q", 1), nil, "manifest_semantic_error", ""},
		{"unknown version", strings.Replace(manifestText, "0.3.1-beta", "9.9.9", 1), nil, "manifest_semantic_error", ""},
		{"too large", strings.Repeat("a", 2<<20), nil, "manifest_resource_limit", ""},
		{"both parts wrong", "a: [", modules{"p.rego": "package p\nx := }"}, "manifest_parse_error rego_parse_error", ""},
		{"no module", manifestText, modules{}, "rego_missing", ""},
		{"empty module", manifestText, modules{"p.rego": " \n"}, "rego_empty", ""},
		{"module that is not text", manifestText, modules{"p.rego": 1}, "rego_input_invalid", ""},
		{"module without a name", manifestText, modules{" ": goodModule}, "rego_source_invalid", ""},
		{"modules that are not a mapping", manifestText, []string{"a"}, "rego_input_invalid", ""},
		{"too many modules", manifestText, many, "rego_module_limit_exceeded", ""},
		{"too much Rego", manifestText, modules{"p.rego": strings.Repeat("#", 1<<20+1)}, "rego_size_exceeded", ""},
		{"unsafe variable", manifestText, modules{"p.rego": goodModule + "\nx := y"}, "rego_unsafe_var_error", ""},
		{"function in another file", manifestText, modules{"p.rego": goodModule + "\nx := data.other.f(1)"}, "", "rego_type_error"},
		{"rule in another file", manifestText, modules{"p.rego": "package other"}, "", "query_unresolved"},
		{"modules of two bundles", twoPolicies, modules{"a.rego": goodModule, "b.rego": goodModule}, "", "rego_type_error"},
		{"data and users in other files", manifestText, modules{"p.rego": header + denyIf("data.lists.blocked") + "deny if input.snapshot.a"}, "", ""},
		{"misspelt input", manifestText, modules{"p.rego": header + denyIf("input.policy_targt")}, "", "input_member_unknown"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			report := call(t, tc.manifest, tc.rego)
			require.Equal(t, tc.errors, strings.Join(codes(report.Diagnostics), " "), report)
			require.Equal(t, tc.warnings, strings.Join(codes(report.Warnings), " "), report)
			require.Equal(t, tc.errors == "", report.Valid)
		})
	}
}

func TestDiagnosticsHaveTheirPlace(t *testing.T) {
	report := call(t, strings.Replace(manifestText, "id: p", "id: q", 1), map[string]string{"p.rego": "package p\r\nx := }\r\n"})
	require.Len(t, report.Diagnostics, 2)
	inManifest, inModule := report.Diagnostics[0], report.Diagnostics[1]
	require.Equal(t, []any{"manifest", "/intervention_points/input/policy/id", 9, "    policy: {id: q}"},
		[]any{inManifest.Source, inManifest.Path, inManifest.Line, inManifest.Snippet})
	require.Equal(t, []any{"rego", "p.rego", 2, "x := }"}, []any{inModule.Component, inModule.Source, inModule.Line, inModule.Snippet})
}

func TestReportIsBounded(t *testing.T) {
	var text strings.Builder
	for i := range 150 {
		fmt.Fprintf(&text, "key%d: %s\n", i, strings.Repeat("a", 5000))
	}
	report := call(t, text.String(), nil)
	require.Len(t, report.Diagnostics, 101)
	require.Equal(t, "validation_diagnostics_truncated", report.Diagnostics[100].Code)
	for _, diagnostic := range report.Diagnostics {
		require.LessOrEqual(t, len([]rune(diagnostic.Snippet)), 4096)
	}
}

func TestValidateRefusesOtherArguments(t *testing.T) {
	_, err := validate.Texts(value.MustParse(`{"manifest": "", "regos": {}}`))
	require.ErrorContains(t, err, "request_invalid")
	_, err = validate.Request([]byte(`{"manifest": "\ud800"`), value.Parse)
	require.Error(t, err)
}

func TestRequestBlamesTheArgumentThatIsWrong(t *testing.T) {
	const sound = `"manifest": "agent_control_specification_version: 0.3.1-beta\nextends: [a.yaml]"`
	for _, tc := range []struct{ name, arguments, want string }{
		{"no manifest", `"rego": {}`, "manifest_input_invalid in manifest"},
		{"manifest that is not text", `"manifest": 1, "rego": 1`, "manifest_input_invalid in manifest"},
		{"surrogate in the manifest", `"manifest": "# \ud800", "rego": {"a": "package a"}`, "manifest_parse_error in manifest"},
		{"surrogate in one module", sound + `, "rego": {"a": "package a", "b": "package b # \uDC00"}`, "rego_encoding_error in b"},
		{"surrogate in a name", sound + `, "rego": {"a\ud800": "package a"}`, "rego_encoding_error in a\ufffd"},
		{"bytes that are not UTF-8", sound + `, "rego": {"a": "package a # ` + "\xff" + `"}`, "rego_encoding_error in a"},
		{"sound escapes beside it", sound + `, "rego": {"a": "package a # \ud83d\ude00 \\ud800 \ufffd", "b": "\\\ud800"}`, "rego_encoding_error in b"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			answer, err := validate.Request([]byte("{"+tc.arguments+"}"), value.Parse)
			require.NoError(t, err)
			report := answer.(validate.Report)
			require.False(t, report.Valid)
			require.Len(t, report.Diagnostics, 1)
			require.Equal(t, tc.want, report.Diagnostics[0].Code+" in "+report.Diagnostics[0].Source)
		})
	}
}

func TestTextsPointIntoTheManifest(t *testing.T) {
	text := strings.Replace(manifestText, "daily: 5", `daily: "5"`, 1)
	report := call(t, text, map[string]any{"p.rego": header + denyIf("input.snapshot.sent > input.tool.limits.daily")})
	require.True(t, report.Valid)
	require.Equal(t, []string{"type_mismatch"}, codes(report.Warnings))
	require.Equal(t, "manifest", report.Warnings[0].Source)
	require.Contains(t, report.Warnings[0].Snippet, `daily: "5"`)
}
