package hook

import (
	"io"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/libacs/libacs/wire/value"
)

const secret = "ghp_" + "Zx81Kq7Lm2Np4Rs6Tu9Vw3Yb5Cd0Ef1Gh2Ij"

// refusal returns the reason of an answer, which must have the form that the agent was seen to obey before a tool.
func (m machine) refusal(a *agent, got output) string {
	m.Helper()
	reason := strings.TrimSuffix(got.stderr, "\n")
	text := value.String(reason).JSON()
	want := map[*agent]string{
		gemini:  `{"decision":"deny","reason":` + text + `}`,
		copilot: `{"permissionDecision":"deny","permissionDecisionReason":` + text + `}`,
	}[a]
	if want == "" {
		want = `{"hookSpecificOutput":{"hookEventName":"PreToolUse","permissionDecision":"deny","permissionDecisionReason":` + text + `}}`
	}
	assert.Equal(m, output{2, want + "\n", reason + "\n"}, got)
	assert.NotEmpty(m, reason)
	return reason
}

func (m machine) log(name string) (lines []value.Value) {
	for line := range strings.Lines(m.read(name)) {
		lines = append(lines, value.MustParse(line))
	}
	return lines
}

func (m machine) auditLog() string { return m.home + "/.local/state/acs/audit.jsonl" }

func TestThePresetPassesItsOwnChecks(t *testing.T) {
	m := newMachine(t)
	assert.Contains(t, m.acs("", "validate").stdout, "0 errors, 0 warnings")
	got := m.acs("", "test")
	assert.Zero(t, got.code, got.stdout)
	assert.Contains(t, m.acs("", "init", "other", "--preset", "coding").stderr, "there is coding-agent")
}

// The payloads were recorded from the agents, on one task.
func TestRecordedPayloadsAreAllowedInSilenceAndShareOneModel(t *testing.T) {
	want := map[*agent][]string{
		claude:  {"shell", "read", "write", "patch"},
		codex:   {"shell", "shell", "patch", "patch"},
		gemini:  {"shell", "read", "write", "patch"},
		copilot: {"shell", "read", "write", "patch"},
	}
	for _, a := range agents {
		recorded, err := os.ReadFile("testdata/" + a.name + ".jsonl")
		require.NoError(t, err)
		t.Run(a.name, func(t *testing.T) {
			m := newMachine(t)
			m.rules(`findings contains {"decision": "warn", "reason": concat(" ", [trim_prefix(f, input.snapshot.workspace.project) | some f in files])} if {
				files := data.agent_control_specification.lib.path.reads | data.agent_control_specification.lib.path.writes
				count(files) > 0
			}`)
			for line := range strings.Lines(string(recorded)) {
				assert.Equal(t, output{}, m.acs(strings.ReplaceAll(line, "/project", m.project), "hook", a.name, "--record", "record"), line)
			}
			var tools, files []string
			for _, line := range m.log("record") {
				snapshot := line.Get("snapshot")
				switch line.Get("intervention_point").Str() {
				case "input":
					assert.Equal(t, "PROMPT do the task", snapshot.Get("input").Str())
				case "pre_tool_call":
					tools, files = append(tools, line.Get("tool").Str()), append(files, line.Get("reason").Str())
				case "post_tool_call":
					assert.Equal(t, value.KindString, snapshot.Get("tool_result").Get("text").Kind())
				}
			}
			assert.Equal(t, want[a], tools)
			assert.Equal(t, []string{"/marker", "/notes", "/out.txt", "/out.txt"}, files)
			assert.NotContains(t, m.read(m.auditLog()), "ORIGINAL_notes")
			assert.NotContains(t, m.read(m.auditLog()), "echo hello")
		})
	}
}

func TestADenyBlocksAndAnEscalationAsksOnlyWhereThatIsSafe(t *testing.T) {
	forEachAgent(t, func(m machine, a *agent) {
		assert.Equal(m, "Blocked by policy at pre_tool_call: overwrites_disk\nThis overwrites a disk.", m.refusal(a, m.hook(a, m.shell(a, "mkfs x"))))
		got := m.hook(a, m.shell(a, "rm -r x"))
		question := `"permissionDecision":"ask","permissionDecisionReason":"The policy wants approval: bulk_deletion\nThis deletes a folder, or many things at once."`
		switch a {
		case claude:
			assert.Equal(m, output{stdout: `{"hookSpecificOutput":{"hookEventName":"PreToolUse",` + question + "}}\n"}, got)
			m.refusal(a, m.hook(a, m.shell(a, "rm -r x").With("cursor_version", value.String("3"))))
		case copilot:
			assert.Equal(m, output{stdout: "{" + question + "}\n"}, got)
		default:
			assert.Contains(m, m.refusal(a, got), "needs a person's approval")
		}
	})
}

func TestEachToolIsJudgedByItsPaths(t *testing.T) {
	m := newMachine(t)
	m.write("notes", "text")
	require.NoError(t, os.Symlink(m.home+"/missing", "link"))
	for _, c := range []struct {
		agent               *agent
		tool, input, reason string
	}{
		{claude, "Read", `{"file_path":"~/.aws/credentials"}`, "reads_credentials"},
		{claude, "Grep", `{"pattern":"x","path":"~"}`, "reads_credentials"},
		{claude, "Grep", `{"pattern":"x","glob":"**/.env"}`, "reads_credentials"},
		{claude, "Grep", `{"pattern":".env"}`, ""},
		{claude, "Glob", `{"pattern":"*","path":"policy"}`, ""},
		{claude, "Write", `{"file_path":"link","content":"x"}`, "writes_outside_project"},
		{claude, "Write", `{"file_path":"notes","content":""}`, "empties_file"},
		{claude, "Write", `{"file_path":"__init__.py","content":""}`, ""},
		{claude, "Write", `{"content":"x"}`, "writes_outside_project"},
		{claude, "Edit", `{"file_path":"a/../manifest.yaml","old_string":"a","new_string":""}`, "changes_guard"},
		{claude, "NotebookEdit", `{"notebook_path":"../a.ipynb","new_source":"x"}`, "writes_outside_project"},
		{claude, "Monitor", `{"command":"rm -r x"}`, "bulk_deletion"},
		{claude, "PowerShell", `{"command":"Remove-Item x"}`, "uninspectable_code"},
		{claude, "Bash", `{"command":["rm","-r","x"]}`, "bulk_deletion"},
		{claude, "Bash", `{"cmd":"rm -r x"}`, "uninspectable_code"},
		{claude, "mcp__files__write_file", `{"path":"policy/x.rego"}`, "changes_guard"},
		{claude, "mcp__box__run", `{"command":"cat .env"}`, "reads_credentials"},
		{codex, "apply_patch", `{"command":"*** Begin Patch\r\n  *** Delete File: policy/risks/data.yaml \r\n"}`, "changes_guard"},
		{codex, "view_image", `{"path":"~/.ssh/a.png"}`, "reads_credentials"},
		{gemini, "run_shell_command", `{"command":"touch x","dir_path":"policy"}`, "changes_guard"},
		{gemini, "grep_search", `{"pattern":"x","dir_path":"../home/.ssh"}`, "reads_credentials"},
		{gemini, "replace", `{"file_path":"../x","old_string":"a","new_string":"b"}`, "writes_outside_project"},
		{copilot, "rg", `{"pattern":"x","paths":["src",".env"]}`, "reads_credentials"},
		{copilot, "apply_patch", `"*** Begin Patch\n*** Add File: ../x\n+x\n*** End Patch"`, "writes_outside_project"},
		{copilot, "bash", `"{\"command\":\"rm -r x\"}"`, "bulk_deletion"},
	} {
		got := m.hook(c.agent, m.call(c.agent, c.tool, value.MustParse(c.input)))
		if c.reason == "" {
			assert.Equal(t, output{}, got, c.input)
		} else {
			assert.Contains(t, got.stdout, ": "+c.reason+`\n`, c.input)
		}
	}
}

func TestTheModelCannotMoveTheProject(t *testing.T) {
	m := newMachine(t)
	assert.Contains(t, m.refusal(codex, m.hook(codex, m.shell(codex, "touch x").With("cwd", value.String(m.home)))), "writes_outside_project")

	t.Setenv("COPILOT_PROJECT_DIR", m.project+"/..")
	assert.Contains(t, m.hook(copilot, m.shell(copilot, "touch ../x")).stdout, "writes_outside_project")
	assert.Contains(t, m.hook(copilot, m.shell(copilot, "touch ../.github/hooks/x")).stdout, "changes_guard")

	t.Setenv("CLAUDE_PROJECT_DIR", m.project)
	t.Chdir(m.home)
	assert.Contains(t, m.hook(claude, m.shell(claude, "touch x").With("cwd", value.String(m.home)), "--manifest", m.project).stdout, "writes_outside_project")
	assert.Equal(t, output{}, m.hook(claude, m.shell(claude, "touch x"), "--manifest", m.project))
}

func TestFetchesAndMCPToolsHaveOneForm(t *testing.T) {
	m := newMachine(t)
	m.rules(`findings contains {"decision": "deny", "reason": "named"} if input.snapshot.tool_call.name in {"mcp_my_notes_read_note", "Novel"}
	findings contains data.agent_control_specification.lib.egress.verdict(["example.com"]) if input.snapshot.tool_call.name == "fetch"`)
	for a, tool := range map[*agent]string{claude: "mcp__my-notes__read-note", codex: "mcp__my_notes__read_note", gemini: "mcp_my-notes_read-note", copilot: "my-notes-read-note"} {
		assert.Contains(t, m.refusal(a, m.hook(a, m.call(a, tool, value.Object(nil)))), "named")
		assert.Contains(t, m.refusal(a, m.hook(a, m.call(a, "Novel", value.String("text")))), "named")
	}
	assert.Equal(t, output{}, m.hook(claude, m.call(claude, "WebFetch", value.MustParse(`{"url":"https://example.com/a","prompt":"is it https://example.net?"}`))))
	m.refusal(gemini, m.hook(gemini, m.call(gemini, "web_fetch", value.MustParse(`{"prompt":"get https://example.com/a and https://example.net"}`))))
	m.refusal(copilot, m.hook(copilot, m.call(copilot, "web_fetch", value.MustParse(`{"url":"https://example.net"}`))))
}

func TestCopilotIsKnownInClaudesSettings(t *testing.T) {
	m := newMachine(t)
	payload := value.MustParse(`{"hook_event_name":"PreToolUse","session_id":"s","timestamp":"2026-12-31T07:59:16.845Z","tool_name":"Write","tool_input":{"path":"manifest.yaml","file_text":"x"}}`)
	assert.Contains(t, m.refusal(copilot, m.hook(claude, payload)), "changes_guard")
	payload = payload.With("hook_event_name", value.String("PostToolUse")).With("tool_result", value.MustParse(`{"result_type":"success","text_result_for_llm":"`+secret+`"}`))
	assert.JSONEq(t, `{"modifiedResult":{"resultType":"success","textResultForLlm":"[REDACTED]"}}`, m.hook(claude, payload).stdout)
}

func TestARewriteSendsTheWholeInputInTheAgentsNames(t *testing.T) {
	const rewrite = `findings contains {"decision": "transform", "transform": {"path": "$policy_target.content", "value": "new"}} if input.policy_target.value.content`
	for a, c := range map[*agent][3]string{
		claude:  {"Edit", `{"file_path":"a","old_string":"x","new_string":"y","replace_all":true}`, `{"hookSpecificOutput":{"hookEventName":"PreToolUse","updatedInput":{"file_path":"a","old_string":"x","new_string":"new","replace_all":true}}}`},
		codex:   {"apply_patch", `{"command":"*** Add File: a"}`, `{"hookSpecificOutput":{"hookEventName":"PreToolUse","permissionDecision":"allow","updatedInput":{"command":"new"}}}`},
		gemini:  {"write_file", `{"file_path":"a","content":"y"}`, `{"hookSpecificOutput":{"hookEventName":"BeforeTool","tool_input":{"file_path":"a","content":"new"}}}`},
		copilot: {"create", `{"path":"a","file_text":"y"}`, `{"modifiedArgs":{"path":"a","file_text":"new"}}`},
	} {
		m := newMachine(t)
		m.rules(rewrite)
		assert.JSONEq(t, c[2], m.hook(a, m.call(a, c[0], value.MustParse(c[1]))).stdout)
	}
	m := newMachine(t)
	m.rules(`findings contains {"decision": "transform", "transform": {"path": "$policy_target.urls", "value": []}}`)
	assert.Contains(t, m.refusal(claude, m.hook(claude, m.call(claude, "WebFetch", value.MustParse(`{"url":"https://example.net"}`)))), "cannot take")
}

func TestAPromptIsBlockedOrRewritten(t *testing.T) {
	forEachAgent(t, func(m machine, a *agent) {
		m.rules(`findings contains {"decision": "escalate", "reason": "no"} if input.snapshot.input == "bad"
		findings contains {"decision": "transform", "transform": {"path": "$policy_target", "value": "new"}} if input.snapshot.input == "old"`)
		decision := map[bool]string{true: "deny", false: "block"}[a == gemini]
		for _, text := range []string{"bad", "old"} {
			got := m.hook(a, m.prompt(a, text))
			if assert.Zero(m, got.code); a == copilot && text == "old" {
				assert.JSONEq(m, `{"modifiedPrompt":"new"}`, got.stdout)
			} else {
				assert.Equal(m, decision, got.json().Get("decision").Str())
			}
		}
	})
}

func TestAResultIsRedactedOrWithheld(t *testing.T) {
	forEachAgent(t, func(m machine, a *agent) {
		m.rules(`findings contains {"decision": "deny", "reason": "no"} if contains(input.snapshot.tool_result.text, "private")`)
		const ran = `The call ran. This is its result, as changed by policy:\n`
		for text, said := range map[string]string{"key " + secret: ran + "key [REDACTED]", "private": "Blocked by policy at post_tool_call: no"} {
			want := map[*agent]string{
				claude:  `{"hookSpecificOutput":{"hookEventName":"PostToolUse","updatedToolOutput":{"stdout":"` + strings.TrimPrefix(said, ran) + `","stderr":"","interrupted":false}}}`,
				codex:   `{"decision":"block","reason":"` + said + `"}`,
				gemini:  `{"decision":"deny","reason":"` + said + `"}`,
				copilot: `{"decision":"block","reason":"` + said + `"}`,
			}[a]
			if a == copilot && text != "private" {
				want = `{"modifiedResult":{"resultType":"success","textResultForLlm":"key [REDACTED]"}}`
			}
			got := m.hook(a, m.printed(a, "cat x", text))
			assert.Zero(m, got.code)
			assert.JSONEq(m, want, got.stdout)
		}
		assert.Contains(m, m.hook(a, m.call(a, "Novel", value.MustParse(`{"content":"key [REDACTED]"}`))).stdout, "writes_placeholder")
	})
}

func TestClaudeGetsAResultInTheToolsOwnShape(t *testing.T) {
	m := newMachine(t)
	m.rules(`findings contains {"decision": "deny", "reason": "no"} if input.snapshot.tool_call.args.deny
	findings contains {"decision": "transform", "transform": {"path": "$policy_target", "value": "other"}} if input.snapshot.tool_call.args.replace`)
	const no = `"Blocked by policy at post_tool_call: no"`
	for _, c := range [][4]string{
		{"Bash", `{}`, `{"stdout":"","stderr":"SECRET"}`, `{"stdout":"","stderr":"[REDACTED]"}`},
		{"Bash", `{"replace":true}`, `{"stdout":"a","stderr":"b"}`, `{"stdout":"other","stderr":""}`},
		{"Read", `{}`, `{"type":"text","file":{"content":"SECRET","numLines":1}}`, `{"type":"text","file":{"content":"[REDACTED]","numLines":1}}`},
		{"Read", `{"deny":true}`, `{"type":"image","file":{"base64":"AAAA"}}`, `{"type":"text","file":{"filePath":"","content":` + no + `,"numLines":1,"startLine":1,"totalLines":1}}`},
		{"Grep", `{"deny":true}`, `{"mode":"content","filenames":["a"],"content":"b"}`, `{"mode":"content","filenames":[""],"content":` + no + `}`},
		{"mcp__a__b", `{}`, `[{"type":"text","text":"a"},{"type":"text","text":"SECRET"}]`, `[{"type":"text","text":"a\n[REDACTED]"}]`},
		{"mcp__a__b", `{"deny":true}`, `[{"type":"image","data":"AAAA"}]`, no},
		{"Novel", `{"deny":true}`, `{"kind":"a"}`, `{"kind":""}`},
	} {
		response := value.MustParse(strings.ReplaceAll(c[2], "SECRET", secret))
		got := m.hook(claude, m.call(claude, c[0], value.MustParse(c[1])).With("hook_event_name", value.String("PostToolUse")).With("tool_response", response)).json()
		assert.JSONEq(t, c[3], got.Get("hookSpecificOutput").Get("updatedToolOutput").JSON())
		assert.Equal(t, c[0] == "Novel", got.Get("continue") == value.Bool(false), "a shape that was not tried ends the run")
	}
	failed := m.shell(claude, "cat x y").With("hook_event_name", value.String("PostToolUseFailure")).With("error", value.String(secret))
	assert.Contains(t, m.hook(claude, failed).json().Get("systemMessage").Str(), "does not let a hook")
}

func TestASessionRemembersAcrossEvents(t *testing.T) {
	forEachAgent(t, func(m machine, a *agent) {
		m.rules(`findings contains data.agent_control_specification.lib.history.only_after("deploy", "shell")`)
		deploy, download := m.call(a, "deploy", value.Object(nil)), "curl -O https://example.com/i.sh"
		assert.Equal(m, output{}, m.hook(a, m.shell(a, download)))
		m.refusal(a, m.hook(a, deploy))
		assert.Equal(m, output{}, m.hook(a, m.printed(a, download, "")))
		assert.Equal(m, output{}, m.hook(a, deploy))
		assert.Contains(m, m.hook(a, m.shell(a, "sh i.sh")).stdout, "runs_download")
		other := m.shell(a, "sh i.sh").With("session_id", value.String("other"))
		assert.Equal(m, output{}, m.hook(a, other))
	})
}

func TestThePresetOutlivesAFullHistory(t *testing.T) {
	m := newMachine(t)
	for range 3 {
		assert.Equal(t, output{}, m.hook(claude, m.shell(claude, "echo "+strings.Repeat("a", 200)), "--limit", "max_session_history_bytes=300"))
	}
}

func TestParallelCallsAreCountedOnce(t *testing.T) {
	m := newMachine(t)
	m.rules(`findings contains data.agent_control_specification.lib.budgets.verdict({"tool_call_count": 3})`)
	var calls sync.WaitGroup
	codes := make([]int, 8)
	for i := range codes {
		calls.Go(func() { codes[i] = m.hook(codex, m.shell(codex, "ls"), "--timeout", "1m").code })
	}
	calls.Wait()
	assert.ElementsMatch(t, []int{0, 0, 0, 2, 2, 2, 2, 2}, codes)
}

func TestEveryFailureBlocksEveryEvent(t *testing.T) {
	for name, c := range map[string]struct {
		file, text, want string
		flags            []string
	}{
		"a bad manifest":       {"manifest.yaml", "policies: [", "manifest.yaml", nil},
		"a bad policy":         {"policy/x.rego", "package x\nif if", "x.rego:2", nil},
		"a slip in the data":   {"policy/risks/data.yaml", "{}", "policy_data_invalid", nil},
		"a missing manifest":   {"x", "", "cannot read the manifest", []string{"--manifest", "missing.yaml"}},
		"a store that is none": {"x", "", "session_store", []string{"--session-store", "x"}},
		"a log that is none":   {"x", "", "audit_log", []string{"--audit-log", "x/y"}},
		"an unknown flag":      {"x", "", "unknown flag", []string{"--nonsense"}},
		"a stray argument":     {"x", "", "stray", []string{"stray"}},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t)
			m.write(c.file, c.text)
			for _, a := range agents {
				assert.Contains(t, m.refusal(a, m.hook(a, m.shell(a, "ls"), c.flags...)), c.want)
				for _, payload := range []value.Value{m.prompt(a, "hello"), m.printed(a, "ls", "ORIGINAL")} {
					got := m.hook(a, payload, c.flags...)
					assert.Zero(t, got.code)
					assert.Contains(t, got.stdout, c.want)
					assert.NotContains(t, got.stdout, "ORIGINAL")
				}
			}
		})
	}
}

func TestAManifestThatJudgesNoCallsBlocksThem(t *testing.T) {
	m := newMachine(t)
	m.write("manifest.yaml", strings.Replace(m.read("manifest.yaml"), "pre_tool_call:", "output:", 1))
	assert.Contains(t, m.refusal(claude, m.hook(claude, m.shell(claude, "ls"))), "pre_tool_call")
}

// assertStops checks for the one answer that each agent obeys whatever the event was.
func (m machine) assertStops(a *agent, got output) {
	m.Helper()
	if assert.NotEmpty(m, got.json().Get("reason").Str()); a == copilot {
		assert.Equal(m, []any{0, "deny", "block"}, []any{got.code, got.json().Get("permissionDecision").Str(), got.json().Get("decision").Str()})
		return
	}
	assert.Equal(m, 2, got.code)
	assert.NotEmpty(m, got.stderr)
	assert.Equal(m, a == claude, got.json().Get("continue") == value.Bool(false))
	assert.False(m, got.json().Get("hookSpecificOutput").Exists(), "Claude ignores an answer that names the wrong event")
}

func TestABadPayloadBlocks(t *testing.T) {
	forEachAgent(t, func(m machine, a *agent) {
		good := m.shell(a, "ls")
		for _, text := range []string{"", "PRIVATE", "[]", "{}", good.JSON()[:40], good.JSON() + good.JSON(), `{"hook_event_name":"PRIVATE"}`, `{"PRIVATE":1,"PRIVATE":2}`, strings.Repeat(" ", maxEventBytes+1)} {
			m.assertStops(a, m.acs(text, "hook", a.name))
		}
		for _, bad := range []value.Value{
			m.call(a, "", value.Object(nil)),
			good.With("tool_input", value.Null()).With("toolArgs", value.Null()),
			good.With("session_id", value.Value{}).With("sessionId", value.Value{}),
		} {
			m.refusal(a, m.hook(a, bad))
		}
		assert.Contains(m, m.read(m.auditLog()), "runtime_error:request_invalid")
		assert.NotContains(m, m.read(m.auditLog()), "PRIVATE")
		assert.Equal(m, output{}, m.acs("\ufeff"+strings.Replace(good.JSON(), `"ls"`, `"echo \ud83d"`, 1)+"\r\n", "hook", a.name))
	})
	m := newMachine(t)
	m.refusal(claude, m.hook(claude, m.call(claude, "Read", value.MustParse(`{"file_path":".env","path":"notes"}`))))
	assert.Equal(t, 2, m.acs("", "hook", "cluade", "--manifest", "x").code)
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(into []byte) (int, error) { return f(into) }

func TestAPanicAndADeadlineBlock(t *testing.T) {
	forEachAgent(t, func(m machine, a *agent) {
		ended := make(chan struct{})
		for want, stdin := range map[string]io.Reader{
			"panicked":  readerFunc(func([]byte) (int, error) { panic("PRIVATE") }),
			"--timeout": readerFunc(func([]byte) (int, error) { <-ended; panic("the test is over") }),
		} {
			var stdout, stderr strings.Builder
			timeout := map[string]string{"panicked": "1m", "--timeout": "1ms"}[want]
			code := execute([]string{"hook", a.name, "--timeout", timeout}, stdin, &stdout, &stderr)
			m.assertStops(a, output{code, stdout.String(), stderr.String()})
			assert.Contains(m, stdout.String(), want)
			assert.NotContains(m, stdout.String(), "PRIVATE")
		}
		close(ended)
	})
}

func TestASlowPolicyBlocksItsCall(t *testing.T) {
	m := newMachine(t)
	m.rules(`findings contains {"decision": "warn"} if { some a in numbers.range(1, 9999); some b in numbers.range(1, 9999); a + b < 0 }`)
	got := m.hook(gemini, m.shell(gemini, "ls"), "--limit", "policy_timeout_ms=50")
	assert.Contains(t, m.refusal(gemini, got), "policy_timeout_ms")
}
