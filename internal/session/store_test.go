package session_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gofrs/flock"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/libacs/libacs/internal/session"
	"github.com/libacs/libacs/internal/session/redistest"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

var chat = session.KeyOf("acme", "chat")

type store struct {
	session.Store
	t *testing.T
}

func open(t *testing.T, location string, limits wire.Limits) store {
	opened, err := session.Open(location, limits.WithDefaults())
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, opened.Close()) })
	return store{opened, t}
}

func inEachStore(t *testing.T, limits wire.Limits, test func(*testing.T, store)) {
	t.Parallel()
	for name, locate := range map[string]func(*testing.T) string{
		"memory":    func(*testing.T) string { return session.InMemory },
		"directory": func(t *testing.T) string { return t.TempDir() },
		"redis":     func(t *testing.T) string { return redistest.Start(t).URL() },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, open(t, locate(t), limits))
		})
	}
}

func (s store) load(key session.Key) (session.Head, []byte) {
	head, log, err := s.Load(s.t.Context(), key, true)
	assert.NoError(s.t, err)
	return head, log
}

// call tries to commit a call of a tool on top of a head.
func (s store) call(key session.Key, base session.Head, tool string) (stored bool, err error) {
	change := session.Change{Began: value.Object(map[string]value.Value{"name": value.String(tool)})}
	next, lines, failure := change.Apply(base, time.Now().UnixMilli(), 1<<20)
	assert.Nil(s.t, failure)
	return s.Commit(s.t.Context(), key, next, lines)
}

func (s store) add(key session.Key, tool string) {
	for stored := false; !stored; {
		head, _ := s.load(key)
		var err error
		if stored, err = s.call(key, head, tool); !assert.NoError(s.t, err) {
			return
		}
	}
}

func (s store) assertLoses(base session.Head) {
	stored, err := s.call(chat, base, "stale")
	require.NoError(s.t, err)
	assert.False(s.t, stored)
}

func (s store) tools(key session.Key) (tools []string) {
	head, log := s.load(key)
	calls, _, err := session.History(log, 0)
	assert.NoError(s.t, err)
	for _, call := range calls.Elements() {
		tools = append(tools, call.Get("tool").Str())
	}
	assert.Len(s.t, tools, int(head.ToolCalls), "the log goes with its head")
	return tools
}

func TestAHeadComesBackAsItWasCommitted(t *testing.T) {
	inEachStore(t, wire.Limits{}, func(t *testing.T, s store) {
		head, log := s.load(chat)
		require.Zero(t, head)
		require.Empty(t, log)
		change := session.Change{
			Began: value.MustParse(`{"name":"a","args":{"text":"two\nlines"}}`), ModelCalls: 1, Tokens: 7, TokensUnknown: true,
			Counters: map[string]float64{"cost": 0.1, "large": 1e15, "small": 1e-9}, Labels: []string{"é<\n"}, UserText: "hello", Hold: "id", Hash: "hash",
		}
		next, lines, _ := change.Apply(head, 5, 1<<20)
		stored, err := s.Commit(t.Context(), chat, next, lines)
		require.NoError(t, err)
		require.True(t, stored)
		head, log = s.load(chat)
		assert.Equal(t, next, head)
		assert.Equal(t, lines, log)
	})
}

func TestACommitOnAnyOtherHeadStoresNothing(t *testing.T) {
	inEachStore(t, wire.Limits{}, func(t *testing.T, s store) {
		s.add(chat, "a")
		first, _ := s.load(chat)
		s.add(chat, "b")
		ahead, _ := s.load(chat)
		earlierLife := ahead
		ahead.Revision++
		earlierLife.StartedMS--
		for _, base := range []session.Head{{}, first, ahead, earlierLife} {
			s.assertLoses(base)
		}
		assert.Equal(t, []string{"a", "b"}, s.tools(chat))
	})
}

func TestContendingCommitsAreEachStoredOnce(t *testing.T) {
	inEachStore(t, wire.Limits{}, func(t *testing.T, s store) {
		var (
			group sync.WaitGroup
			want  []string
		)
		for i := range 32 {
			tool := fmt.Sprint("tool", i)
			want = append(want, tool)
			group.Go(func() {
				s.add(chat, tool)
				assert.Contains(t, s.tools(chat), tool)
			})
		}
		group.Wait()
		assert.ElementsMatch(t, want, s.tools(chat))
	})
}

// Processes seldom commit at the same moment, so this test holds the lock as another would.
func TestACommitNeedsItsFoldersLock(t *testing.T) {
	root := t.TempDir()
	s := open(t, root, wire.Limits{})
	s.add(chat, "a")
	head, _ := s.load(chat)
	lock := flock.New(filepath.Join(root, chat.String()[:2], "lock"))
	require.NoError(t, lock.Lock())
	defer lock.Close()
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
		defer cancel()
		head.Revision++
		_, err := s.Commit(ctx, chat, head, nil)
		assert.ErrorIs(t, err, context.DeadlineExceeded)
	})
}

func TestASessionExpiresOnlyOnceItIsIdle(t *testing.T) {
	const ttl = 2 * time.Second
	inEachStore(t, wire.Limits{SessionTTLSeconds: 2}, func(t *testing.T, s store) {
		used := session.KeyOf("", "used")
		s.add(used, "old")
		s.add(chat, "old")
		expired, _ := s.load(chat)
		for start := time.Now(); time.Since(start) < ttl+ttl/20; time.Sleep(ttl / 20) {
			_, _, err := s.Load(t.Context(), used, false)
			require.NoError(t, err)
		}
		assert.Equal(t, []string{"old"}, s.tools(used))
		assert.Empty(t, s.tools(chat))
		s.assertLoses(expired)
		s.add(chat, "new")
		s.assertLoses(expired)
		assert.Equal(t, []string{"new"}, s.tools(chat))
	})
}

func TestIdsAreData(t *testing.T) {
	names := [][2]string{
		{"", "ab"}, {"a", "b"}, {"ab", ""}, {"", "1:ab"}, {"", "AB"}, {"", "*"}, {"", "a?"}, {"", "ab:log"}, {"", "{ab}"},
		{"", "../ab"}, {"..", "/ab"}, {"", "a\x00b"}, {"", "a\r\nb"}, {"", "\xff"}, {"", "\xfe"},
	}
	inEachStore(t, wire.Limits{}, func(t *testing.T, s store) {
		for i, name := range names {
			s.add(session.KeyOf(name[0], name[1]), fmt.Sprint(i))
		}
		for i, name := range names {
			assert.Equal(t, []string{fmt.Sprint(i)}, s.tools(session.KeyOf(name[0], name[1])), "%q", name)
		}
	})
}

func TestAFullMemoryStoreEvictsNothingAndHasRoomAfterExpiry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, other := open(t, session.InMemory, wire.Limits{MaxSessionMemoryBytes: 1000}), session.KeyOf("", "other")
		s.add(chat, "a")
		_, err := s.call(other, session.Head{}, "b")
		require.ErrorContains(t, err, "max_session_memory_bytes")
		assert.Equal(t, []string{"a"}, s.tools(chat))
		time.Sleep(25 * time.Hour)
		s.add(other, "b")
		assert.Equal(t, []string{"b"}, s.tools(other))
	})
}

func TestADirectoryIsPrivateAndSweepsWhatExpired(t *testing.T) {
	root := filepath.Join(t.TempDir(), "sessions")
	s := open(t, root, wire.Limits{})
	s.add(chat, "a")
	files, _ := filepath.Glob(filepath.Join(root, "*", "*"))
	require.Len(t, files, 3)
	for _, path := range append(files, root, filepath.Dir(files[0])) {
		info, err := os.Stat(path)
		require.NoError(t, err)
		assert.Zero(t, info.Mode().Perm()&0o077, path)
		require.NoError(t, os.Chtimes(path, time.Time{}, time.Now().Add(-25*time.Hour)))
	}
	var neighbour session.Key
	neighbour[0] = chat[0]
	s.add(neighbour, "b")
	left, _ := filepath.Glob(filepath.Join(root, "*", chat.String()+"*"))
	assert.Empty(t, left)
}

func TestACommitFromBeforeALossDoesNotHideIt(t *testing.T) {
	server := redistest.Start(t)
	s := open(t, server.URL(), wire.Limits{})
	s.add(chat, "a")
	_, err := server.Do("FLUSHALL")
	require.NoError(t, err)
	s.assertLoses(session.Head{})
	_, _, err = s.Load(t.Context(), chat, false)
	assert.ErrorContains(t, err, "has lost calls")
}

func TestAMistypedLocationIsRefusedWithoutItsPassword(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, location := range []string{"", "redis:/host", "host:6379", "redis", "redis//host", "Memory", ":memory:", "$URL", "~/s", "postgres://u:PRIVATE@host", "redis://", "redis://u:PRIVATE%@host", "redis://u:PRIVATE@host?db=1"} {
		_, err := session.Open(location, wire.Limits{}.WithDefaults())
		require.Error(t, err, location)
		assert.NotContains(t, err.Error(), "PRIVATE")
	}
}
