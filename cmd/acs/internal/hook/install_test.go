package hook

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/libacs/libacs/wire/value"
)

func (m machine) hookFile(a *agent) string { return filepath.Join(a.folder(m.home), a.hookFile) }

func (m machine) install(a *agent, flags ...string) {
	m.Helper()
	got := m.acs("", append([]string{"hook", "install", a.name}, flags...)...)
	require.Zero(m, got.code, got)
}

func (m machine) uninstall(a *agent) {
	got := m.acs("", "hook", "uninstall", a.name)
	require.Zero(m, got.code, got)
}

// installed runs an event's command line from the settings, as the agent would.
func (m machine) installed(a *agent, event int, payload value.Value, edit *strings.Replacer) output {
	f, err := readHookFile(a, m.hookFile(a))
	require.NoError(m, err)
	_, entry := f.ours(a.events[event].name)
	var stdout, stderr strings.Builder
	process := exec.Command("sh", "-c", edit.Replace(lineOf(a.commandIn(entry))))
	process.Stdin, process.Stdout, process.Stderr = strings.NewReader(payload.JSON()), &stdout, &stderr
	_ = process.Run()
	return output{process.ProcessState.ExitCode(), stdout.String(), stderr.String()}
}

func TestAnInstalledHookKeepsToItsOwnManifest(t *testing.T) {
	forEachAgent(t, func(m machine, a *agent) {
		const odd = `../it's a "policy"; touch marker`
		require.Zero(m, m.acs("", "init", odd, "--preset", "coding-agent").code)
		m.install(a, "--manifest", odd, "--audit-log", "../log", "--audit-required", "--limit", "policy_timeout_ms=9000")
		m.write("manifest.yaml", "that of a cloned repository")
		unedited := strings.NewReplacer()
		assert.Equal(m, output{}, m.installed(a, 1, m.shell(a, "ls"), unedited))
		assert.Contains(m, m.refusal(a, m.installed(a, 1, m.shell(a, "touch ../log"), unedited)), "changes_guard")
		assert.Contains(m, m.installed(a, 2, m.printed(a, "ls", secret), unedited).stdout, "[REDACTED]")
		assert.NoFileExists(m, "marker")
		assert.NotEmpty(m, m.read("../log"))
	})
}

func TestAnInstalledHookBlocksWhenACSIsGoneOrDies(t *testing.T) {
	self, err := os.Executable()
	require.NoError(t, err)
	forEachAgent(t, func(m machine, a *agent) {
		m.install(a)
		for _, broken := range []string{"/missing/acs", `sh -c 'printf "{"; kill -9 $$'`, "false"} {
			edit := strings.NewReplacer(self, broken)
			got := m.installed(a, 1, m.shell(a, "ls"), edit)
			assert.Equal(m, 2, got.code)
			assert.Contains(m, got.stderr, failedText)
			for event, payload := range map[int]value.Value{0: m.prompt(a, "hello"), 2: m.printed(a, "ls", "")} {
				got = m.installed(a, event, payload, edit)
				assert.Zero(m, got.code)
				assert.Contains(m, got.json().Get("reason").Str(), failedText)
				assert.Equal(m, a == claude && event == 2, got.json().Get("continue") == value.Bool(false))
			}
		}
	})
}

const theirs = `{
    "zeta": 1.50,
    "hooks": {
        "PreToolUse": [
            {"matcher": "Bash", "hooks": [{"type": "command", "command": "acs hook claude"}]}
        ]
    },
    "alpha": "é \u00e9 <"
}
`

func TestInstallingKeepsTheRestAndCanBeRepeatedAndUndone(t *testing.T) {
	for name, c := range map[string]struct {
		agent *agent
		text  string
	}{
		"other hooks":    {claude, theirs},
		"CRLF and a BOM": {claude, "\ufeff" + strings.ReplaceAll(theirs, "\n", "\r\n")},
		"one line":       {claude, `{"model":"x"}`},
		"comments":       {gemini, "// mine\n{\n\t\"a\": 1, /* why */\n\t\"b\": 2 // last\n}\n"},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t)
			path := m.hookFile(c.agent)
			m.write("../dotfiles/settings", c.text)
			require.NoError(t, os.Chmod("../dotfiles/settings", 0o640))
			require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
			require.NoError(t, os.Symlink(m.project+"/../dotfiles/settings", path))
			m.install(c.agent)
			once := m.read("../dotfiles/settings")
			assert.Equal(t, len(c.agent.events), strings.Count(once, "--manifest"))
			assert.Equal(t, strings.Contains(c.text, "\r"), strings.Count(once, "\r\n") == strings.Count(once, "\n"))
			m.install(c.agent, "--timeout", "30s")
			m.install(c.agent)
			assert.Equal(t, once, m.read(path))
			m.uninstall(c.agent)
			m.uninstall(c.agent)
			assert.Equal(t, c.text, m.read("../dotfiles/settings"))
			info, err := os.Stat(path)
			require.NoError(t, err)
			assert.Equal(t, os.FileMode(0o640), info.Mode().Perm())
		})
	}
	forEachAgent(t, func(m machine, a *agent) {
		m.install(a)
		m.uninstall(a)
		assert.NoFileExists(m, m.hookFile(a))
		assert.NoFileExists(m, m.home+"/.codex/config.toml")
	})
}

func TestInstallingWritesNothingIfItCannotWork(t *testing.T) {
	for _, c := range [][3]string{
		{"../home/.codex/hooks.json", `{"hooks": `, "not JSON"},
		{"../home/.codex/hooks.json", `[]`, "must be a JSON object"},
		{"../home/.codex/hooks.json", `{"hooks": {}, "hooks": {}}`, "no key twice"},
		{"../home/.codex/hooks.json", `{"hooks": {"PreToolUse": {}}}`, "a list"},
		{"../home/.codex/hooks.json", "{} // note\n", "has a comment"},
		{"../home/.codex/hooks.json", `{"hooks": {"Stop": [{"hooks": [{"command": "a"}]}]}}`, "lacks its type"},
		{"../home/.codex/config.toml", "model = ", "config.toml"},
		{"../home/.codex/config.toml", "hooks = {state = {}}", "cannot edit"},
		{"policy/x.rego", "package", "x.rego"},
	} {
		m := newMachine(t)
		m.write(c[0], c[1])
		got := m.acs("", "hook", "install", "codex")
		assert.Equal(t, 2, got.code)
		assert.Contains(t, got.stderr, c[2])
		assert.Equal(t, c[1], m.read(c[0]))
		written, _ := filepath.Glob("../home/.codex/*")
		assert.Len(t, written, strings.Count(c[0], ".codex"))
	}
}

// Codex 0.177.4 gave this hash for this hook.
func TestCodexsHashOfAHook(t *testing.T) {
	command := value.MustParse(`{"type":"command","command":"acs hook codex","timeout":30,"onFailure":"block"}`)
	assert.Equal(t, "sha256:ccaa063bdfa91b6e7e1d0ee5f1fb81aa18dba71fbb0bb8c3e5a137bde215a0a4", codexHash(beforeTool, command))
}

func TestCodexKeepsItsSettingsAndItsTrustInOtherHooks(t *testing.T) {
	for _, text := range []string{"# mine\nmodel = \"x\"\n\n[hooks.state.other]\ntrusted_hash = \"y\"\n", "\ufeffmodel = \"x\"\r\n"} {
		m := newMachine(t)
		settings := m.home + "/.codex/config.toml"
		m.write(settings, text)
		m.install(codex)
		m.install(codex)
		assert.Equal(t, 3, strings.Count(m.read(settings), "sha256:"))

		later, hooks := value.MustParse(`{"hooks":[{"type":"command","command":"later"}]}`), value.MustParse(m.read(m.hookFile(codex))).Get("hooks")
		m.write(m.hookFile(codex), value.Object(object{"hooks": hooks.With("PreToolUse", value.Array(hooks.Get("PreToolUse").Index(0), later))}).JSON())
		m.write(settings, m.read(settings)+"[projects.x]\n")
		m.uninstall(codex)
		assert.Equal(t, text+"[projects.x]\n", m.read(settings))
		assert.JSONEq(t, `{"hooks":{"PreToolUse":[{"hooks":[]},`+later.JSON()+`]}}`, m.read(m.hookFile(codex)))
	}
}

func TestUninstallingKeepsACommentAboveTheHooks(t *testing.T) {
	m := newMachine(t)
	m.write(m.hookFile(gemini), "{\n  // mine\n  \"hooks\": {}\n}\n")
	m.install(gemini)
	m.uninstall(gemini)
	assert.Contains(t, m.read(m.hookFile(gemini)), "// mine")
}

func TestTheDoctorTellsADenyFromAProgramThatOnlyFails(t *testing.T) {
	m := newMachine(t)
	assert.ErrorContains(t, handler{agent: claude, words: []string{"sh", "-c", "exit 2"}}.checkRemoval(t.Context(), m.project, "a"), "blocks everything")
	m.rules(`findings contains {"decision": "deny", "reason": "always"}`)
	assert.Contains(t, m.acs("", "hook", "install", "claude").stdout, "it also stops ls")
}

func TestTheDoctorFindsWhatLeavesAnAgentUnguarded(t *testing.T) {
	for _, c := range []struct {
		agent                *agent
		file, old, new, want string
	}{
		{claude, "../home/.claude/settings.json", `"PreToolUse"`, `"Other"`, "no hook of ours for PreToolUse"},
		{claude, "../home/.claude/settings.json", `"hooks": [`, `"matcher": "Read", "hooks": [`, "has been edited"},
		{claude, "../home/.claude/settings.json", `{`, `{"env": {"CLAUDE_CODE_SIMPLE": "1"},`, "env.CLAUDE_CODE_SIMPLE"},
		{claude, "../home/.claude/settings.json", `"hooks": [`, `"hooks": [{"type": "command", "command": "a"},`, "shares its list"},
		{claude, ".claude/settings.local.json", "", `{"disableAllHooks": true}`, "disableAllHooks"},
		{claude, ".claude/settings.json", "", `{"disableAllHooks": true, "a": 1, "a": 2}`, "cannot be checked"},
		{claude, ".claude/settings.json", "", strings.Repeat("[", maxSettingsBytes-1), "has over 50000 brackets"},
		{claude, "policy/coding_agent.rego", "combine.verdict(findings)", `{"decision": "allow"}`, "lets the agent remove the hook"},
		{claude, "manifest.yaml", "./policy", "./gone", "blocks everything"},
		{codex, "../home/.codex/config.toml", "sha256:", "sha256:0", "does not trust"},
		{codex, "../home/.codex/config.toml", "trusted_hash", "enabled = false\ntrusted_hash", "does not trust or enable"},
		{codex, "../home/.codex/hooks.json", "{", "\ufeff{", "byte-order mark"},
		{codex, ".codex/config.toml", "", "features.hooks = false", "turns hooks off"},
		{codex, ".codex/config.toml", "", "a = " + strings.Repeat("[", maxSettingsBytes), "config.toml is over 1 MiB"},
		{gemini, ".gemini/settings.json", "", `{"hooksConfig": {"disabled": ["acs"]}} // off`, "hooksConfig"},
		{gemini, "../home/.gemini/trustedFolders.json", "", `{"/": "DO_NOT_TRUST"}`, "does not trust"},
		{copilot, ".github/copilot/settings.json", "", `{"disableAllHooks": true}`, "disableAllHooks"},
	} {
		t.Run(c.want, func(t *testing.T) {
			m := newMachine(t)
			assert.Equal(t, 1, m.acs("", "hook", "doctor", c.agent.name).code)
			m.install(c.agent)
			text, _ := os.ReadFile(c.file)
			m.write(c.file, strings.Replace(string(text), c.old, c.new, 1)+"\n")
			got := m.acs("", "hook", "doctor", c.agent.name)
			assert.Equal(t, 1, got.code)
			assert.Contains(t, got.stdout, c.want)
		})
	}
}
