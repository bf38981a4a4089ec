package regolib_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/rego"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/libacs/libacs/internal/regolib"
)

// compile returns the library with its Rego tests.
func compile(t *testing.T) *ast.Compiler {
	modules := map[string]*ast.Module{}
	for name, text := range regolib.Sources() {
		testFile := filepath.Join("testdata", strings.TrimSuffix(name, ".rego")+"_test.rego")
		tests, err := os.ReadFile(testFile)
		require.NoError(t, err)
		for file, source := range map[string]string{name: text, testFile: string(tests)} {
			modules[file], err = ast.ParseModule(file, source)
			require.NoError(t, err)
		}
	}
	compiler := ast.NewCompiler().WithStrict(true)
	compiler.Compile(modules)
	require.Empty(t, compiler.Errors)
	return compiler
}

// A test_ rule is true, or a set of the cases that went wrong.
func TestRegoTests(t *testing.T) {
	compiler := compile(t)
	for _, module := range compiler.Modules {
		for _, rule := range module.Rules {
			path := rule.Ref().GroundPrefix().String()
			if !strings.Contains(path, ".test_") {
				continue
			}
			t.Run(path, func(t *testing.T) {
				results, err := rego.New(rego.Compiler(compiler), rego.Query(path), rego.StrictBuiltinErrors(true)).Eval(t.Context())
				require.NoError(t, err)
				require.Len(t, results, 1, "undefined at %s", rule.Location)
				if got := results[0].Expressions[0].Value; rule.Head.RuleKind() == ast.MultiValue {
					assert.Empty(t, got)
				} else {
					assert.Equal(t, true, got)
				}
			})
		}
	}
}

func TestMistakesStopTheEvaluationEvenWithoutStrictErrors(t *testing.T) {
	compiler := compile(t)
	const valid = `{"decision": "transform", "transform": {"path": "$policy_target.a", "value": 1}}`
	withTransform := func(transform string) string {
		return `combine.verdict([` + valid + `, {"decision": "transform", "transform": ` + transform + `}])`
	}
	for _, tc := range []struct{ call, want string }{
		{`text.normalize(["PRIVATE"])`, "must be a string, not of type array"},
		{`text.normalize("%2525252525252525252541")`, "percent-encoded more than 8 times"},
		{`text.contains_any("a", "PRIVATE")`, "phrases must be an array or a set"},
		{`text.contains_any("a", ["b", " "])`, "phrases[1]: a phrase must not be blank"},
		{`redact.apply("a", {"patterns": ["b", "(PRIVATE"]})`, "patterns[1]: not a valid regular expression: missing closing )"},
		{`redact.found("a", [{"pattern": "a", "check": "iban"}])`, `"check" can only be "card"`},
		{`redact.found("a", [{}])`, `either "pattern" or "key"`},
		{`redact.apply("a", {"PRIVATE": []})`, "options may only have the keys"},
		{`redact.apply("a", {})`, `must have "patterns" or "spans"`},
		{`redact.apply("a", {"patterns": [], "replacement": 1})`, "replacement must be a string"},
		{`redact.apply("a", {"spans": null})`, "spans must be an array or a set"},
		{`redact.apply("😀", {"spans": [{"start": 0, "end": 2}]})`, "spans count code points"},
		{`redact.apply("ab", {"spans": [{"start": 1, "end": 0}]})`, "0 <= start <= end"},
		{`redact.apply("ab", {"spans": [{"start": 0.5, "end": 1}]})`, "whole numbers"},
		{`redact.apply({"a": "b"}, {"spans": [{"start": 0, "end": 1}]})`, "what a span marks must be a string"},
		{`redact.apply({"a": "b"}, {"spans": [{"start": 0, "end": 1, "path": ["PRIVATE"]}]})`, "names no place"},
		{`redact.apply(sprintf("%99999d", [1]), {"patterns": ["."], "replacement": sprintf("%9999d", [1])})`, "cap of 256 MiB"},
		{`messages.of({"PRIVATE": "a"})`, "value is no request, response or message"},
		{`messages.of({"contents": [{"role": "user", "parts": [{"text": "a"}]}]})`, "value is no request"},
		{`messages.of([{"role": "user", "PRIVATE": "a"}])`, "value[0] has no content"},
		{`messages.of([{"role": "PRIVATE", "content": "a"}])`, "value[0] has no role"},
		{`messages.of({"messages": [{"role": "user", "content": [{"type": "PRIVATE", "text": "a"}]}]})`, "value.messages[0].content[0] is no text"},
		{`messages.of([{"role": "user", "content": [{"type": "text", "text": {"value": "a"}}]}])`, "text is not a string"},
		{`messages.of([{"role": "user", "content": 7}])`, "value[0].content is no text"},
		{`messages.of({"choices": [{"delta": {"content": "a"}}]})`, "value.choices[0] is no text"},
		{`messages.of({"type": "function_call", "name": "f", "arguments": "{\"a\": 1, \"a\": 2}"})`, "parsers read differently"},
		{`messages.text_of(["PRIVATE"]) with input.policy_target.value as "a"`, "roles[0]: a role is one of"},
		{`messages.redact_text({"roles": ["user"]})`, `must have "patterns"`},
		{`messages.redact_text({"patterns": [], "reasoning": "no"})`, "reasoning must be true or false"},
		{`shell.runs(["ls", "-PRIVATE"])`, "patterns[1]: a pattern starts with a program"},
		{`shell.matches("PRIVATE", "ls")`, "not one of shell.commands"},
		{`path.matches("/PRIVATE", ".env")`, "the snapshot needs a workspace"},
		{`path.outside(null, ["."])`, "files must be an array or a set"},
		{`path.reads with input.snapshot as {"tool_call": {}, "workspace": {"cwd": "PRIVATE", "home": "/h"}}`, "the absolute paths cwd and home"},
		{`egress.allowed("a.example", ["https://PRIVATE.example"])`, "allowlist[0]: an entry is"},
		{`egress.allowed("a.example", ["a.example", "*"])`, "allowlist[1]: an entry is"},
		{`egress.allowed("1.2.3.4", ["*.2.3.4"])`, "allowlist[0]: an entry is"},
		{`egress.allowed("a.example", "a.example")`, "allowlist must be an array or a set"},
		{withTransform(`{"path": "$policy_target.PRIVATE", "value": 1}`), "names no place"},
		{withTransform(`{"path": "$snap.a", "value": 1}`), "must start with $policy_target"},
		{withTransform(`{"path": "$policy_target.a"}`), "needs a path and a value"},
	} {
		t.Run(tc.call, func(t *testing.T) {
			_, err := rego.New(rego.Compiler(compiler), rego.Query("data.agent_control_specification.lib."+tc.call),
				rego.Input(map[string]any{"policy_target": map[string]any{"value": map[string]any{"a": 0}}})).Eval(t.Context())
			require.ErrorContains(t, err, tc.want)
			assert.NotContains(t, err.Error(), "PRIVATE")
		})
	}
}
