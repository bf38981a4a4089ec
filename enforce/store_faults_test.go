package enforce_test

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/libacs/libacs/core"
	"github.com/libacs/libacs/enforce"
	"github.com/libacs/libacs/internal/session"
	"github.com/libacs/libacs/internal/session/redistest"
	"github.com/libacs/libacs/wire"
)

var chatKey = session.KeyOf("acme", "chat").String()

// storedFile is one of the files of the session that chatIn names.
func storedFile(root, suffix string) string { return filepath.Join(root, chatKey[:2], chatKey+suffix) }

func rewriteFile(t *testing.T, path string, change func([]byte) []byte) {
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	changed := change(bytes.Clone(text))
	require.NotEqual(t, text, changed)
	require.NoError(t, os.WriteFile(path, changed, 0o600))
}

func requireStoreDenies(t *testing.T, guard enforce.Guard, cause string) {
	t.Helper()
	_, err := enforce.Tool(t.Context(), guard, "refund", object{}, func(context.Context, object) (object, error) {
		return nil, errors.New("the tool ran")
	})
	requireBlocked(t, err, wire.PolicyInvocationFailed)
	require.ErrorContains(t, err, cause)
}

func TestAKilledProcessLosesNoCallAndHoldsNoLock(t *testing.T) {
	if arguments, isChild := childArguments(); isChild {
		guard := chatUnder(t, arguments[0], arguments[1], core.Options{})
		atOnce(4, func() (err error) {
			for err == nil {
				_, err = enforce.Tool(t.Context(), guard, "refund", object{}, func(context.Context, object) (int, error) { return fmt.Println("ran") })
			}
			return err
		})
		return
	}
	// With both points skipped, a child spends its time in commits.
	root, manifest, ran := t.TempDir(), regoManifest(t, "", wire.Input), 0
	for round := range 8 {
		cmd := child(t, manifest, root)
		output, err := cmd.StdoutPipe()
		require.NoError(t, err)
		require.NoError(t, cmd.Start())
		for lines, seen := bufio.NewScanner(output), 0; lines.Scan(); ran, seen = ran+1, seen+1 {
			require.Equal(t, "ran", lines.Text())
			if seen == 3+round {
				require.NoError(t, cmd.Process.Kill())
			}
		}
		require.Error(t, cmd.Wait())
		guard := chatUnder(t, manifest, root, core.Options{})
		counted, _ := strconv.Atoi(counter(t, guard, "tool_call_count"))
		require.GreaterOrEqual(t, counted, ran)
		require.Len(t, strings.Fields(ofCalls(t, guard, "tool")), counted)
	}
}

func TestWhatAnUnfinishedCommitLeavesIsIgnored(t *testing.T) {
	root := t.TempDir()
	guard := chatIn(t, root, fiveRefunds)
	require.NoError(t, refund(t, guard))
	rewriteFile(t, storedFile(root, ".log"), func(log []byte) []byte { return append(log, `{"args":"`+strings.Repeat("a", 999)...) })
	require.NoError(t, os.WriteFile(storedFile(root, ".draft"), []byte(`{"version":1,"chec`), 0o600))
	assert.Equal(t, map[string]int{"ran": 4, overLimit: 2}, atOnce(6, func() error { return refund(t, guard) }))
}

func replacing(old, replacement string) func([]byte) []byte {
	return func(text []byte) []byte { return bytes.Replace(text, []byte(old), []byte(replacement), 1) }
}

func TestACorruptSessionDenies(t *testing.T) {
	halved, emptied := func(text []byte) []byte { return text[:len(text)/2] }, func([]byte) []byte { return nil }
	for _, tc := range []struct {
		name, suffix, cause string
		change              func([]byte) []byte
	}{
		{"a digit of the head", ".json", "corrupt", replacing(`"tool_calls":1`, `"tool_calls":0`)},
		{"half a head", ".json", "corrupt", halved},
		{"an empty head", ".json", "corrupt", emptied},
		{"a later format", ".json", "a later release", replacing(`"version":1`, `"version":2`)},
		{"a digit of the log", ".log", "corrupt", replacing(`"amount":1`, `"amount":0`)},
		{"half a log", ".log", "corrupt", halved},
		{"an empty log", ".log", "corrupt", emptied},
	} {
		t.Run(tc.name, func(t *testing.T) {
			root := t.TempDir()
			guard := chatIn(t, root, fiveRefunds)
			require.NoError(t, refund(t, guard))
			rewriteFile(t, storedFile(root, tc.suffix), tc.change)
			requireStoreDenies(t, guard, tc.cause)
			requireStoreDenies(t, guard, storedFile(root, tc.suffix))
			guard.Session = &enforce.Session{ID: "another"}
			assert.NoError(t, refund(t, guard))
		})
	}
}

func TestAMissingLogOrDirectoryDenies(t *testing.T) {
	root := filepath.Join(t.TempDir(), "sessions")
	guard := chatIn(t, root, fiveRefunds)
	require.NoError(t, refund(t, guard))
	for _, path := range []string{storedFile(root, ".log"), root} {
		require.NoError(t, os.RemoveAll(path))
		requireStoreDenies(t, guard, path)
	}
	assert.ErrorContains(t, guard.Sessions.Check(t.Context()), root, "a load took the session for a new one")
}

func TestRedisDeniesWhatWasDamagedOrDoesNotFit(t *testing.T) {
	key := "libacs:session:{" + chatKey + "}"
	for _, tc := range []struct {
		cause, command string
		arguments      []any
	}{
		{"corrupt", "HSET", []any{key, "head", "{}"}},
		{"corrupt", "HDEL", []any{key, "revision"}},
		{"corrupt", "DEL", []any{key + ":log"}},
		{"has lost calls", "DEL", []any{key}},
		{"OOM", "CONFIG", []any{"SET", "maxmemory", "1"}},
	} {
		server := redistest.Start(t)
		guard := chatIn(t, server.URL(), fiveRefunds)
		require.NoError(t, refund(t, guard))
		_, err := server.Do(tc.command, tc.arguments...)
		require.NoError(t, err)
		requireStoreDenies(t, guard, tc.cause)
	}
}

func TestARestartOfRedisUnderLoadPassesNoLimit(t *testing.T) {
	const limit = 40
	for name, options := range map[string][]string{"persistent": {"--appendonly", "yes", "--appendfsync", "always"}, "forgetful": nil} {
		t.Run(name, func(t *testing.T) {
			server := redistest.Start(t, options...)
			guard := chatIn(t, server.URL(), fmt.Sprintf(`findings contains history.limit_calls("refund", %d, "session")`, limit))
			var (
				ran       atomic.Int64
				restarted atomic.Bool
				load      sync.WaitGroup
			)
			busy := make(chan struct{})
			for range 4 {
				load.Go(func() {
					for ; !restarted.Load(); time.Sleep(time.Millisecond) {
						_, _ = enforce.Tool(t.Context(), guard, "refund", object{}, func(context.Context, object) (int, error) {
							if ran.Add(1) == 5 {
								close(busy)
							}
							return 0, nil
						})
					}
				})
			}
			<-busy
			server.Kill()
			requireStoreDenies(t, guard, "Redis at "+server.Address)
			server.Restart()
			restarted.Store(true)
			load.Wait()
			if options == nil {
				requireStoreDenies(t, guard, "has lost calls")
			} else {
				for ran.Load() <= limit && refund(t, guard) == nil {
					ran.Add(1)
				}
				requireBlocked(t, refund(t, guard), overLimit)
			}
			assert.LessOrEqual(t, ran.Load(), int64(limit))
		})
	}
}

// relay counts the times that a client speaks after the server did.
func relay(t *testing.T, address string) (url string, trips *atomic.Int64) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { listener.Close() })
	trips = new(atomic.Int64)
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			server, err := net.Dial("tcp", address)
			if !assert.NoError(t, err) {
				return
			}
			var asking atomic.Bool
			pass := func(to, from net.Conn, isQuestion bool) {
				defer to.Close()
				_, _ = io.Copy(writerFunc(func(text []byte) (int, error) {
					if !asking.Swap(isQuestion) && isQuestion {
						trips.Add(1)
					}
					return to.Write(text)
				}), from)
			}
			go pass(server, client, true)
			go pass(client, server, false)
		}
	}()
	return "redis://" + listener.Addr().String(), trips
}

type writerFunc func([]byte) (int, error)

func (w writerFunc) Write(text []byte) (int, error) { return w(text) }

func TestAPointTakesAtMostTwoRoundTripsToRedis(t *testing.T) {
	url, trips := relay(t, redistest.Start(t).Address)
	guard := chatIn(t, url, `findings contains history.limit_calls("refund", 2, "session")`)
	// The first call also sends Redis the scripts.
	require.NoError(t, refund(t, guard))
	trips.Store(0)
	require.NoError(t, refund(t, guard))
	assert.EqualValues(t, 4, trips.Swap(0), "two points that change the session")
	requireBlocked(t, refund(t, guard), overLimit)
	assert.EqualValues(t, 1, trips.Swap(0), "a deny")
	_, err := enforce.Run(t.Context(), guard, "hello", echo)
	require.NoError(t, err)
	assert.EqualValues(t, 2, trips.Swap(0), "two points that change nothing")
}

func TestAStoreThatNeverAnswersDenies(t *testing.T) {
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer silent.Close()
	guard := chatIn(t, "memory", fiveRefunds)
	guard.Sessions = sessionsAt(t, "redis://"+silent.Addr().String(), wire.Limits{SessionTimeoutMS: 20})
	requireStoreDenies(t, guard, "Redis at "+silent.Addr().String())
	guard.Mode = wire.EvaluateOnly
	assert.NoError(t, refund(t, guard))
}
