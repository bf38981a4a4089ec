package hook

import (
	"cmp"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/libacs/libacs/internal/sealed"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

func TestThePresetJudgesCommandLines(t *testing.T) {
	text, err := os.ReadFile("testdata/commands.txt")
	require.NoError(t, err)
	m := newMachine(t)
	for _, name := range []string{"src/app.py", "Makefile", ".env", "../home/.ssh/config", "../dotfiles/config", ".git/HEAD"} {
		m.write(name, "text")
	}
	require.NoError(t, os.Symlink(m.home+"/.ssh", "keys"))
	require.NoError(t, os.Symlink("../dotfiles", m.home+"/.azure"))
	s := addSettings(&cobra.Command{})
	require.NoError(t, s.fillDefaults())
	runtime, err := s.load(t.Context())
	require.NoError(t, err)

	want, judged := "", 0
	for line := range strings.Lines(string(text)) {
		if line = strings.TrimSuffix(line, "\n"); strings.HasPrefix(line, "[") && !strings.Contains(line, " ") {
			want = strings.Trim(line, "[]")
			continue
		} else if want == "" || line == "" {
			continue
		}
		e, err := readEvent(claude, strings.NewReader(m.shell(claude, strings.ReplaceAll(line, "⏎", "\n")).JSON()))
		require.NoError(t, err)
		place, err := workspaceOf(&e, append(s.ownFiles(), runtime.Plan(sealed.Key{}).Package.Paths()...))
		require.NoError(t, err)
		snapshot, err := value.From(map[string]any{"tool_call": e.call, "workspace": place})
		require.NoError(t, err)
		verdict := runtime.Evaluate(t.Context(), wire.Request{Point: wire.PreToolCall, Snapshot: snapshot}).Verdict
		assert.Equal(t, want, cmp.Or(verdict.ReasonText(), string(verdict.Decision)), line)
		judged++
	}
	assert.Greater(t, judged, 300)
}

// judged gives each command line to one session of Codex, and returns why each was blocked.
func (m machine) judged(commands ...string) (reasons []string) {
	for _, command := range commands {
		_, reason, _ := strings.Cut(m.hook(codex, m.shell(codex, command)).stderr, ": ")
		reasons = append(reasons, strings.Split(reason, "\n")[0])
	}
	return reasons
}

func TestADownloadIsFollowedFromCallToCall(t *testing.T) {
	assert.Equal(t, []string{"", "", "", "runs_download", "runs_download", ""},
		newMachine(t).judged("curl -O https://example.com/a.tgz", "tar xf a.tgz -C lib", "mv lib/a/i.sh j.sh", "lib/a/install", "sh j.sh", "sh mine.sh"))
}

func TestARecursiveEditAsksOnlyWhereItCanReachTheGuard(t *testing.T) {
	m := newMachine(t)
	require.NoError(t, os.Mkdir("../other", 0o700))
	t.Chdir("../other")
	m.install(codex, "--manifest", m.project)
	m.project = filepath.Dir(m.project) + "/other"
	edit := func() string {
		return m.installed(codex, 1, m.shell(codex, "git ls-files | xargs sed -i s/a/b/"), strings.NewReplacer()).stderr
	}
	assert.Empty(t, edit())
	m.write(".claude/settings.local.json", "{}")
	assert.Contains(t, edit(), "may_change_guard")
}

func TestAQuestionNamesEveryRiskOfItsCall(t *testing.T) {
	m := newMachine(t)
	question := m.hook(claude, m.shell(claude, "rm -r build; cat .env")).stdout
	assert.Contains(t, question, "This deletes a folder")
	assert.Contains(t, question, "This reads credentials")
}

func TestOtherToolsAreHeldToTheRulesOnFiles(t *testing.T) {
	m := newMachine(t)
	for _, c := range [][3]string{
		{"mcp__fs__write_file", `{"path":"~/.bashrc"}`, "writes_outside_project"},
		{"mcp__fs__write_file", `{"path":"notes"}`, ""},
		{"mcp__editor__show", `{"path":"~/.bashrc"}`, ""},
		{"Grep", `{"pattern":"a","glob":"*.{py,pem}"}`, "reads_credentials"},
		{"Grep", `{"pattern":"a","glob":"*.py,.env"}`, "reads_credentials"},
		{"Grep", `{"pattern":"a","glob":"*.{py,js} !dist"}`, ""},
	} {
		said := m.hook(claude, m.call(claude, c[0], value.MustParse(c[1]))).stdout
		assert.Equal(t, c[2] == "", said == "", c)
		assert.Contains(t, said, c[2], c)
	}
}

func TestASlipInARiskBlocksAndIsNamed(t *testing.T) {
	for slip, want := range map[string]string{
		"decision: ask, message: m":                           "mine needs",
		"decision: deny":                                      "mine needs",
		"decision: deny, message: m, command: [a]":            "mine needs",
		"decision: deny, message: m, commands: a":             "mine needs",
		"decision: deny, message: m, commands: [a b | c]":     "no space beside",
		`decision: deny, message: m, commands: ["^a.*"]`:      "regular expressions",
		"decision: deny, message: m, reads: [$HOME/a]":        "no $VARIABLE",
		`decision: deny, message: m, writes: ["*.{a,b}"]`:     "no $VARIABLE",
		"decision: deny, message: m, writes: [a, !./b , ./c]": "quotes",
	} {
		m := newMachine(t)
		m.write("policy/risks/data.yaml", m.read("policy/risks/data.yaml")+"mine: {"+slip+"}\n")
		assert.Contains(t, m.hook(codex, m.shell(codex, "ls")).stderr, want, slip)
	}
}

func TestTheSamplesOfTheManual(t *testing.T) {
	sample := func(page, language string) string {
		text, err := os.ReadFile("../../../../docs/" + page)
		require.NoError(t, err)
		return regexp.MustCompile("(?s)```" + language + "\n(.*?)```").FindStringSubmatch(string(text))[1]
	}
	risk, rules, library := sample("coding-agents.md", "yaml"), sample("coding-agents.md", "rego"), sample("reference/shell.md", "rego")
	m := newMachine(t)
	judge := func(steps ...string) {
		for i := 0; i < len(steps); i += 2 {
			assert.Equal(t, steps[i+1], m.judged(steps[i])[0], steps[i])
		}
	}
	m.write("policy/risks/data.yaml", m.read("policy/risks/data.yaml")+risk)
	m.write("policy/more.rego", rules)
	assert.Contains(t, m.acs("", "validate").stdout, "0 errors, 0 warnings")
	assert.Zero(t, m.acs("", "test").code)
	judge("npm publish", "publishes", "npm publish --dry-run", "", "touch .github/workflows/a", "publishes", "gh pr create", "untested", "npm test", "", "gh pr create", "")

	m.write("policy/more.rego", library)
	m.write("manifest.yaml", strings.Replace(m.read("manifest.yaml"), "data.coding_agent", "data.terminal", 1))
	judge("make && sudo sh -c 'git push -uf'", "forced_push", "cd ~ && cat .ssh/id_rsa", "secret", `git commit -m "no git push -f"`, "", "touch ../a", "outside")
}
