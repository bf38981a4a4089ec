package replay_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/libacs/libacs/cmd/acs/internal/cli"
	"github.com/libacs/libacs/cmd/acs/internal/replay"
	"github.com/libacs/libacs/internal/testfile"
	"github.com/libacs/libacs/wire/value"
)

const manifest = `
agent_control_specification_version: 0.3.1-beta
policies: {p: {type: rego, bundle: policy, query: data.p.verdict}}
intervention_points: {pre_tool_call: {policy: {id: p}, policy_target: $.tool_call.args}}`

func limitOf(amount int) string {
	return fmt.Sprintf(`{"decision": "deny", "reason": "over_limit"} if input.policy_target.value.amount > %d else := {"decision": "allow"}`, amount)
}

// project makes the working directory hold a manifest, and another in next/.
func project(t *testing.T, verdict, nextVerdict string) {
	t.Chdir(t.TempDir())
	for folder, rule := range map[string]string{".": verdict, "next": nextVerdict} {
		testfile.Write(t, folder, "manifest.yaml", manifest)
		testfile.Write(t, folder, "policy/p.rego", "package p\nverdict := "+rule)
	}
}

func pay(amount any) string {
	return fmt.Sprintf(`{"intervention_point": "pre_tool_call", "snapshot": {"tool_call": {"args": {"amount": %v}}}}`+"\n", amount)
}

func run(stdin string, args ...string) (stdout, stderr string, err error) {
	var out, problems strings.Builder
	cmd := replay.Command()
	cmd.SilenceErrors, cmd.SilenceUsage = true, true
	cmd.SetArgs(args)
	cmd.SetIn(strings.NewReader(stdin))
	cmd.SetOut(&out)
	cmd.SetErr(&problems)
	err = cmd.Execute()
	return out.String(), problems.String(), err
}

func TestARecordedTimeoutOfAnAnnotatorIsNoChange(t *testing.T) {
	project(t, limitOf(1000), limitOf(500))
	testfile.Write(t, ".", "manifest.yaml", strings.Replace(manifest, "args}}", "args, annotations: {a: {from: $policy_target}}}}\nannotators: {a: {type: classifier}}", 1))
	stdout, _, err := run(`{"record_version":1,"event":"decision","intervention_point":"pre_tool_call","decision":"deny",`+
		`"reason":"runtime_error:annotation_timeout","annotations":{},"snapshot":{"tool_call":{"args":{}}}}`+"\n", "-", ".", "--fail-on-change")
	assert.NoError(t, err)
	assert.Contains(t, stdout, "an annotator gave no answer")
}

func TestFailOnChange(t *testing.T) {
	project(t, limitOf(1000), limitOf(500))
	testfile.Write(t, ".", "requests.jsonl", pay(20)+pay(700)+pay(5000))

	_, _, err := run("", "requests.jsonl", ".", "next", "--fail-on-change")
	assert.Equal(t, cli.ExitFailed, err)
	_, _, err = run("", "requests.jsonl", ".", ".", "--fail-on-change")
	assert.NoError(t, err)
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	project(t, limitOf(10), limitOf(10))
	clean := pay(1) + pay(20) + pay(30)
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	require.NoError(t, err)
	for name, text := range map[string]string{
		"clean": clean, "CRLF": strings.ReplaceAll(clean, "\n", "\r\n"), "byte-order mark": "\ufeff" + clean, "UTF-16": utf16,
		"blank lines": "\n" + strings.ReplaceAll(clean, "\n", "\n \t\n"), "no last newline": strings.TrimSpace(clean),
		"long line": strings.Repeat(" ", 200_000) + clean,
	} {
		stdout, _, err := run(text, "-")
		require.NoError(t, err, name)
		assert.Equal(t, "DECISION  REASON      COUNT\nallow     -           1\ndeny      over_limit  2\n\n3 requests\n", stdout, name)
	}
}

func TestBadLinesAreNumberedAndTheRestGoOn(t *testing.T) {
	project(t, limitOf(10), limitOf(10))
	text := "\ufeff" + pay(1) + "\nSECRET\n" + `{"snapshot": {}}` + "\n" + pay("\"\xff\"") + pay(strings.Repeat("1", 200_000)) + pay(20)
	stdout, stderr, err := run(text, "-", "--limit=max_snapshot_bytes=100")
	assert.Equal(t, cli.ExitFailed, err)
	assert.Regexp(t, `^-:3: .+\n-:4: intervention_point must be a string\n-:5: .*UTF-8.*\n-:6: .*max_snapshot_bytes.*\n$`, stderr)
	assert.NotContains(t, stderr, "SECRET")
	assert.Contains(t, stdout, "2 requests, 4 bad lines\n")
}

func TestOtherFormatsAreNamed(t *testing.T) {
	project(t, limitOf(10), "")
	for text, want := range map[string]string{
		"[" + pay(1) + "]": "JSON array",
		"{\n" + pay(1)[1:]: "one whole JSON object",
		"# from Monday":    "one whole JSON object",
		strings.ReplaceAll(pay(1)+pay(2), "\n", "\r"): "carriage return",
	} {
		_, stderr, err := run(text, "-")
		assert.Equal(t, cli.ExitFailed, err)
		assert.Regexp(t, "^-:1: .*"+want, stderr)
	}
}

func TestUnusableInput(t *testing.T) {
	project(t, limitOf(10), "{")
	for want, args := range map[string][]string{
		"has no requests": {"-"}, "cannot read the requests": {"missing.jsonl"}, "p.rego": {"-", ".", "next"},
		"two manifests": {"-", "--fail-on-change"}, "--workers": {"-", "--workers=0"},
	} {
		_, _, err := run("\n", args...)
		assert.ErrorContains(t, err, want)
	}
}

func TestChangesComeInOrder(t *testing.T) {
	project(t, limitOf(1), limitOf(0))
	stdout, _, err := run(strings.Repeat(pay(0)+pay(1), 1500)+"[\n", "-", ".", "next", "--json", "--workers=4")
	assert.Equal(t, cli.ExitFailed, err)
	report := value.MustParse(stdout)
	for i, finding := range report.Get("findings").Elements() {
		line, _ := finding.Get("line").AsInt()
		require.EqualValues(t, min(2*i+2, 3001), line)
	}
	assert.JSONEq(t, `{"line": 2, "differs": ["decision", "reason"], "before": {"decision": "allow"},
		"after": {"decision": "deny", "reason": "over_limit"}}`, report.Get("findings").Index(0).JSON())
	assert.JSONEq(t, `{"requests": 3000, "bad_lines": 1, "changed": 1500, "decisions": [
		{"decision": "allow", "counts": [3000, 1500], "first_line": 1},
		{"decision": "deny", "reason": "over_limit", "counts": [0, 1500], "first_line": 2}]}`, report.Get("summary").JSON())
}

func TestWhatCountsAsAChange(t *testing.T) {
	const capped = `{"decision": "transform", "transform": {"path": "$policy_target.amount", "value": %d}}`
	for _, tc := range []struct{ before, after, want string }{
		{fmt.Sprintf(capped, 1), fmt.Sprintf(capped, 2), "line 1: transform, with another transform\n"},
		{fmt.Sprintf(capped, 1), fmt.Sprintf(capped, 1), ", 0 changed\n"},
		{`{"decision": "allow"}`, `{"decision": "allow", "result_labels": ["pii"]}`, "with another result_labels\n"},
		{`{"decision": "deny"}`, `{"decision": "deny", "message": "No."}`, ", 0 changed\n"},
		{`{"decision": "allow"}`, `{"decision": "maybe"}`, "runtime_error:policy_output_invalid, first at line 1: "},
	} {
		project(t, tc.before, tc.after)
		stdout, _, err := run(pay(5), "-", ".", "next")
		require.NoError(t, err)
		assert.Contains(t, stdout, tc.want)
	}
}

func TestReasonsBuiltFromContentAreBoundedAndEscaped(t *testing.T) {
	project(t, `{"decision": "deny", "reason": sprintf("\u001b[2J%v", [input.policy_target.value.amount])}`, "")
	var text strings.Builder
	for amount := range 1200 {
		text.WriteString(pay(amount))
	}
	stdout, _, err := run(text.String(), "-")
	require.NoError(t, err)
	assert.Regexp(t, `\(other reasons\) +200\n`, stdout)
	assert.NotContains(t, stdout, "\x1b")
}

func TestRecordedAnnotations(t *testing.T) {
	project(t, `{"decision": input.annotations.judge.says}`, "")
	testfile.Write(t, ".", "manifest.yaml", strings.Replace(manifest, "args}}", "args, annotations: {judge: {from: $.tool_call}}}}", 1)+
		"\nannotators: {judge: {type: classifier}}")
	recorded := `{"annotations": {"judge": {"says": "warn"}}, ` + pay(1)[1:]

	stdout, _, err := run(recorded+pay(1), "-", "--recorded-annotations")
	require.NoError(t, err)
	assert.Regexp(t, `deny +runtime_error:annotation_failed +1\nwarn +- +1\n`, stdout)

	project(t, limitOf(1), "")
	_, stderr, _ := run(recorded, "-")
	assert.Contains(t, stderr, "only with --recorded-annotations")
}
