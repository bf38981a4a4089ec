package session_test

import (
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/libacs/libacs/internal/session"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

// Whatever a session's files hold is refused, or gives a history and takes a call. It is never a new session.
func FuzzSessionFiles(f *testing.F) {
	const log = `{"began":1,"id":"c","tool":"a","labels":["x"]}` + "\n" + `{"ended":0,"id":"c","tool":"a","outcome":"failed","trusted":["b"]}` + "\n" + `{"user":["c"]}` + "\n"
	f.Add(`{"revision":2,"tool_calls":1,"counters":{"a":1e308},"labels":["x"],"approvals":{"a":"b"},"open":["c"]}`, log, true)
	f.Add(`{"version":1,"checksum":0,"head":{"revision":1}}`, log, false)
	root := f.TempDir()
	stem := filepath.Join(root, chat.String()[:2], chat.String())
	require.NoError(f, os.Mkdir(filepath.Dir(stem), 0o700))
	f.Fuzz(func(t *testing.T, text, log string, withChecksums bool) {
		// The fuzzer would never get past them by itself.
		if head, _ := value.Parse([]byte(text)); withChecksums && head.Kind() == value.KindObject {
			head = head.With("log_bytes", value.Int(int64(len(log)))).With("log_checksum", value.Int(int64(crc32.ChecksumIEEE([]byte(log)))))
			text = fmt.Sprintf(`{"version":1,"checksum":%d,"head":%s}`, crc32.ChecksumIEEE([]byte(head.JSON())), head.JSON())
		}
		require.NoError(t, os.WriteFile(stem+".json", []byte(text), 0o600))
		require.NoError(t, os.WriteFile(stem+".log", []byte(log), 0o600))
		s := open(t, root, wire.Limits{})
		head, stored, err := s.Load(t.Context(), chat, true)
		if err != nil {
			return
		}
		require.Positive(t, head.Revision)
		if calls, sources, err := session.History(stored, 0); err == nil {
			both := value.Array(calls, sources)
			require.Equal(t, both, value.MustParse(both.JSON()))
		}
		change := session.Change{Began: value.Object(nil), Ended: &session.Ending{Closes: "c"}, Counters: map[string]float64{"a": 1}}
		if next, lines, failure := change.Apply(head, 1, 1<<20); failure == nil {
			_, _ = s.Commit(t.Context(), chat, next, lines)
		}
	})
}
