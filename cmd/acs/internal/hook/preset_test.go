package hook

import (
	"cmp"
	"os"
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
	for _, name := range []string{"src/app.py", "Makefile", ".env", "../home/.ssh/config"} {
		m.write(name, "text")
	}
	require.NoError(t, os.Symlink(m.home+"/.ssh", "keys"))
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

func TestTheSamplesOfTheManual(t *testing.T) {
	sample := func(page, language string) string {
		text, err := os.ReadFile("../../../../docs/" + page)
		require.NoError(t, err)
		return regexp.MustCompile("(?s)```" + language + "\n(.*?)```").FindStringSubmatch(string(text))[1]
	}
	risk, rules, library := sample("coding-agents.md", "yaml"), sample("coding-agents.md", "rego"), sample("shell.md", "rego")
	m := newMachine(t)
	judge := func(steps ...string) {
		for i := 0; i < len(steps); i += 2 {
			_, reason, _ := strings.Cut(m.hook(codex, m.shell(codex, steps[i])).stderr, ": ")
			assert.Equal(t, steps[i+1], strings.Split(reason, "\n")[0], steps[i])
		}
	}
	m.write("policy/data.yaml", strings.Replace(m.read("policy/data.yaml"), "risks:\n", "risks:\n"+risk, 1))
	m.write("policy/more.rego", rules)
	assert.Contains(t, m.acs("", "validate").stdout, "0 errors, 0 warnings")
	judge("npm publish", "publishes", "npm publish --dry-run", "", "touch .github/workflows/a", "publishes", "git push", "untested", "npm test", "", "git push", "")

	m.write("policy/more.rego", library)
	m.write("manifest.yaml", strings.Replace(m.read("manifest.yaml"), "data.coding_agent", "data.terminal", 1))
	judge("make && sudo sh -c 'git push -uf'", "forced_push", "cd ~ && cat .ssh/id_rsa", "secret", `git commit -m "no git push -f"`, "", "touch ../a", "outside")
}
