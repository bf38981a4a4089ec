package hook

import (
	"cmp"
	"os"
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
