package main

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/libacs/libacs/internal/testfile"
	"github.com/libacs/libacs/wire/value"
)

type finished struct {
	code           int
	stdout, stderr string
}

func runACS(t *testing.T, stdin string, args ...string) finished {
	var stdout, stderr strings.Builder
	code := run(t.Context(), args, strings.NewReader(stdin), &stdout, &stderr)
	return finished{code, stdout.String(), stderr.String()}
}

func (f finished) json(t *testing.T) value.Value {
	report, err := value.Parse([]byte(f.stdout))
	require.NoError(t, err, f)
	return report
}

// inStarter moves to a new folder that acs init has filled.
func inStarter(t *testing.T) {
	t.Chdir(t.TempDir())
	require.Zero(t, runACS(t, "", "init").code)
}

func editFile(t *testing.T, name, old, replacement string) {
	text, err := os.ReadFile(name)
	require.NoError(t, err)
	require.Contains(t, string(text), old)
	testfile.Write(t, ".", name, strings.Replace(string(text), old, replacement, 1))
}

func TestEveryCommandHasHelpWithAnExample(t *testing.T) {
	for _, command := range commands() {
		got := runACS(t, "", command.Name(), "--help")
		require.Zero(t, got.code)
		require.Regexp(t, `(?s)Examples:\n.*acs `+command.Name(), got.stdout)
		require.Contains(t, got.stdout, "Exit codes: ")
	}
}

func TestBadUsageExitsWith2(t *testing.T) {
	t.Chdir(t.TempDir())
	for line, message := range map[string]string{
		"validat":                       "validate",
		"validate --strcit":             "See 'acs validate --help'",
		"validate":                      "acs init",
		"test absent.yaml":              "absent.yaml",
		"validate . more":               "at most 1",
		"eval --limit policy_timeout=x": "policy_timeout",
	} {
		got := runACS(t, "", strings.Fields(line)...)
		require.Equal(t, 2, got.code, line)
		require.Contains(t, got.stderr, message)
		require.Empty(t, got.stdout)
	}
}

func TestStarterPassesAtOnceFromAnyFolder(t *testing.T) {
	t.Chdir(t.TempDir())
	require.Equal(t, 4, strings.Count(runACS(t, "", "init", "a/b", "--json").json(t).Get("created").JSON(), "a/b/"))
	require.Equal(t, finished{stdout: "a/b/manifest.yaml: 0 errors, 0 warnings\n"}, runACS(t, "", "validate", "a/b", "--strict"))
	require.Equal(t, finished{stdout: "7 passed, 0 failed\ncoverage: 100.0% (14 of 14 lines of Rego)\n"}, runACS(t, "", "test", "a/b/manifest.yaml", "--coverage"))
}

func TestInitWritesNothingIfAnythingIsInTheWay(t *testing.T) {
	for _, name := range []string{"tests/guard.yaml", "tests"} {
		t.Chdir(t.TempDir())
		testfile.Write(t, ".", name, "mine")
		got := runACS(t, "", "init")
		require.Equal(t, 2, got.code)
		require.Contains(t, got.stderr, "would overwrite "+name)
		require.NoFileExists(t, "manifest.yaml")
		text, _ := os.ReadFile(name)
		require.Equal(t, "mine", string(text))
	}
}

func TestValidateWarningsFailOnlyWhenStrict(t *testing.T) {
	inStarter(t)
	editFile(t, "policy/guard.rego", "input.tool.needs_approval", "input.tol.needs_approval")
	require.Equal(t, finished{stdout: `policy/guard.rego:31:8: warning: input.tol is never defined; did you mean "tool"? [input_member_unknown]
  31 |     input.tol.needs_approval
     |           ^

manifest.yaml: 0 errors, 1 warning
`}, runACS(t, "", "validate"))
	strict := runACS(t, "", "validate", "--strict", "--json")
	require.Equal(t, 1, strict.code)
	require.True(t, strict.json(t).Get("valid").IsTrue())
	require.Equal(t, "input_member_unknown", strict.json(t).Get("warnings").Index(0).Get("code").Str())
}

func TestValidateListsEveryError(t *testing.T) {
	inStarter(t)
	editFile(t, "manifest.yaml", "tools:", "tols:")
	editFile(t, "manifest.yaml", "tool_name_from", "tool_name")
	got := runACS(t, "", "validate")
	require.Equal(t, 1, got.code)
	require.Contains(t, got.stdout, "  25 | tols:\n")
	require.Contains(t, got.stdout, "manifest.yaml:15:5: error:")
	require.Contains(t, got.stdout, "2 errors")
	for _, command := range []string{"eval", "test"} {
		other := runACS(t, "{}", command)
		require.Equal(t, 2, other.code)
		require.Contains(t, other.stderr, "  25 | tols:\n")
	}
}

func TestValidateFollowsTheHostsOptions(t *testing.T) {
	inStarter(t)
	testfile.Write(t, ".", "policy/env.rego", "package env\n\nall := opa.runtime()\n")
	require.Equal(t, 1, runACS(t, "", "validate").code)
	require.Zero(t, runACS(t, "", "validate", "--allow-builtin", "opa.runtime").code)
	require.Zero(t, runACS(t, "", "validate", "--dispatch-type", "rego").code)
	require.Contains(t, runACS(t, "", "validate", "--limit", "policy_timeout=1").stderr, `did you mean "policy_timeout_ms"?`)
}

func TestCustomPolicyIsValidButCannotBeRun(t *testing.T) {
	t.Chdir(t.TempDir())
	testfile.Write(t, ".", "manifest.yaml", `agent_control_specification_version: 0.3.1-beta
policies: {p: {type: custom, adapter: mine}}
intervention_points: {input: {policy_target: $.input, policy: {id: p}}}`)
	require.Zero(t, runACS(t, "", "validate", "--strict").code)
	got := runACS(t, `{"input": 1}`, "eval")
	require.Equal(t, 2, got.code)
	require.Contains(t, got.stderr, "only a host's dispatcher")
}

func TestFileInTheManifestsPlaceIsNamed(t *testing.T) {
	inStarter(t)
	testfile.Write(t, ".", "call.json", `{"tool_call": {"name": "read_file"}}`)
	for line, message := range map[string]string{
		"eval call.json":                 "with --snapshot",
		"test tests/guard.yaml":          "with --cases",
		"validate policy/guard.rego":     "name the manifest",
		"replay manifest.yaml call.json": "JSON Lines file first",
	} {
		got := runACS(t, "", strings.Fields(line)...)
		require.Equal(t, 2, got.code, line)
		require.Contains(t, got.stderr, message)
	}
}

func TestCharactersThatDrawNothingAreSpelledOut(t *testing.T) {
	inStarter(t)
	got := runACS(t, `{"tool_call": {"name": "read_file", "args": {"path": "a\u3164\udb40\udd00 \u2764\ufe0f"}}}`, "eval", "-p", "pre_tool_call", "--explain")
	require.Contains(t, got.stdout, `a\u3164\udb40\udd00 `+"\u2764\ufe0f")
}
