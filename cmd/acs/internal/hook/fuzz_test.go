package hook

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/libacs/libacs/internal/workspace"
	"github.com/libacs/libacs/wire/value"
)

const marker = "§"

// Any payload can be blocked in a form that has none of its result. This leaves out the policy,
// and the disk, where a payload's wildcards could lead anywhere.
func FuzzEvent(f *testing.F) {
	for i, a := range agents {
		recorded, err := os.ReadFile("testdata/" + a.name + ".jsonl")
		require.NoError(f, err)
		for line := range strings.Lines(string(recorded)) {
			f.Add(uint8(i), line)
		}
	}
	f.Add(uint8(0), `{"hook_event_name":"PostToolUse","session_id":"s","tool_name":"Bash","tool_input":{"command":"a"},"tool_response":{"stdout":"§","stderr":"§"}}`)
	f.Fuzz(func(t *testing.T, choice uint8, text string) {
		e, err := readEvent(agents[int(choice)%len(agents)], strings.NewReader(text))
		blocked := e.block("no")
		if e.kind == beforeTool {
			require.NotEmpty(t, blocked.refusal)
		}
		if err != nil {
			require.NotContains(t, err.Error(), marker)
		}
		if err != nil || !e.call.Exists() {
			return
		}
		var args map[string]any
		_ = e.call.Get("args").Decode(&args)
		place := workspace.Workspace{Home: "/home", Project: "/project", Cwd: "/project", Exists: func(string) bool { return true }}
		place.Files(e.tool.name, args)
		e.tool.given(e.call.Get("args"), e.input)
		if e.kind == afterTool {
			require.False(t, hasMarkedText(value.Object(blocked.members)))
			redacted, _ := value.Parse([]byte(strings.ReplaceAll(e.shownResult().JSON(), marker, "*")))
			require.False(t, redacted.Exists() && hasMarkedText(value.Object(e.rewriteResult(redacted).members)))
		}
	})
}

// hasMarkedText leaves out the names of members and of shapes, which Claude Code needs back.
func hasMarkedText(v value.Value) bool {
	found := strings.Contains(v.Str(), marker)
	for name, member := range v.Members() {
		found = found || hasMarkedText(member) && !slices.Contains(shapeKeys, name)
	}
	for _, element := range v.Elements() {
		found = found || hasMarkedText(element)
	}
	return found
}

// Settings are refused, or take the hook and give it up again with their other members unchanged.
func FuzzSettings(f *testing.F) {
	for i := range agents {
		f.Add(uint8(i), theirs, "model = 'a'\n[features]\nhooks = true\n[hooks.state.\"k\"]\ntrusted_hash = \"b\"\n")
		f.Add(uint8(i), "\ufeff// mine\r\n{\"hooks\": {/* none */}, \"disableAllHooks\": true,}", "hooks.state = {}")
	}
	folder := f.TempDir()
	path, toml := filepath.Join(folder, "hooks.json"), filepath.Join(folder, codexSettings)
	f.Fuzz(func(t *testing.T, choice uint8, text, tomlText string) {
		a := agents[int(choice)%len(agents)]
		require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
		require.NoError(t, os.WriteFile(toml, []byte(tomlText), 0o600))
		_, _ = retrusted(toml, map[string]string{"k": "b"}, map[string]string{"new": "c"})
		file, err := readHookFile(a, path)
		if err != nil {
			return
		}
		if a.switchIn(file.content(), true); file.check() != nil {
			return
		}
		others := func() value.Value { return file.content().With("hooks", value.Value{}).With("version", value.Value{}) }
		before := others()
		for _, event := range a.events {
			entry, err := handler{a, []string{"/acs", "hook", a.name}, time.Second}.entry(event.kind)
			require.NoError(t, err)
			file.put(event.name, entry)
			_, installed := file.ours(event.name)
			require.Equal(t, entry, installed)
		}
		codexProblems(file, folder)
		for _, event := range a.events {
			file.remove(event.name)
		}
		require.Equal(t, before, others())
	})
}
