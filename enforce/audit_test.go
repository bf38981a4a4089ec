package enforce_test

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/libacs/libacs/enforce"
	"github.com/libacs/libacs/internal/testfile"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

func parseLines(t *testing.T, text string) (lines []value.Value) {
	for line := range strings.Lines(text) {
		parsed, err := value.Parse([]byte(line))
		require.NoError(t, err, line)
		lines = append(lines, parsed)
	}
	return lines
}

func readFile(t *testing.T, path string) string {
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}

// events names each line's event, and a decision by its verdict.
func events(t *testing.T, text string) string {
	var names []string
	for _, line := range parseLines(t, text) {
		names = append(names, strings.TrimPrefix(line.Get("event").Str()+line.Get("decision").Str(), "decision"))
	}
	return strings.Join(names, " ")
}

func openAudit(t *testing.T, log, record string) *enforce.Audit {
	audit, err := enforce.OpenAudit(log, record)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, audit.Close()) })
	return audit
}

func TestEachDecisionAndOutcomeHasALine(t *testing.T) {
	resolving := func(resolver enforce.Resolver) func(enforce.Guard) {
		return func(g enforce.Guard) {
			g.Resolver, g.ApprovalTimeout = resolver, time.Millisecond
			_ = refund(t, g)
		}
	}
	resuming := func(outcome enforce.Outcome) func(enforce.Guard) {
		return func(g enforce.Guard) {
			record, resolution := suspendRefund(t, g)
			resolution.Outcome = outcome
			_ = resume(t, g, record, resolution)
		}
	}
	for _, tc := range []struct {
		// Lines in brackets are a session's alone.
		want string
		act  func(enforce.Guard)
	}{
		{"allow ran", func(g enforce.Guard) { _ = call(t, g, "search", nil) }},
		{"deny blocked", func(g enforce.Guard) { _ = call(t, g, "search", object{"pre_tool_call": object{"decision": "deny"}}) }},
		{"deny blocked", func(g enforce.Guard) { _ = call(t, g, "search", object{"unreadable": make(chan int)}) }},
		{"transform ran", func(g enforce.Guard) {
			_ = call(t, g, "search", object{"a": 1, "pre_tool_call": object{"decision": "transform", "transform": object{"path": "$policy_target.a", "value": 2}}})
		}},
		{"allow failed", func(g enforce.Guard) {
			_, _ = enforce.Tool(t.Context(), g, "search", object{}, func(context.Context, object) (int, error) { return 0, io.EOF })
		}},
		{"escalate blocked", resolving(nil)},
		{"escalate approved [escalate ]ran", func(g enforce.Guard) { _ = refund(t, approving(g, func() {})) }},
		{"escalate declined blocked", resolving(func(context.Context, wire.Point, wire.Result) (enforce.Resolution, error) {
			return enforce.Resolution{Outcome: enforce.OutcomeDeny}, nil
		})},
		{"escalate timed_out blocked", resolving(func(ctx context.Context, _ wire.Point, _ wire.Result) (enforce.Resolution, error) {
			<-ctx.Done()
			return enforce.Resolution{}, ctx.Err()
		})},
		{"escalate suspended approved [escalate ]resumed ran", resuming(enforce.OutcomeAllow)},
		{"escalate suspended declined blocked", resuming(enforce.OutcomeDeny)},
	} {
		guard := chatIn(t, "memory", byTarget+askForRefunds, wire.PreToolCall)
		for session, rejudged := range map[*enforce.Session]string{guard.Session: "escalate ", nil: ""} {
			var log, record strings.Builder
			guard.Session, guard.Audit = session, &enforce.Audit{Log: &log, Record: &record}
			tc.act(guard)
			want := strings.Replace(tc.want, "[escalate ]", rejudged, 1)
			assert.Equal(t, want, events(t, log.String()), session)
			assert.Equal(t, want, events(t, record.String()), session)
		}
	}
}

func TestAnEvaluationThatLostToAnotherCommitHasNoLine(t *testing.T) {
	var log strings.Builder
	guard := chatIn(t, "memory", `findings contains budgets.verdict({"tool_call_count": 1})`)
	loser := overtaken(guard, func() { require.NoError(t, refund(t, guard)) })
	loser.Audit = &enforce.Audit{Log: &log}
	requireBlocked(t, refund(t, loser), overBudget)
	assert.Equal(t, "deny blocked", events(t, log.String()))
}

func TestARecordHasTheHistoryThatThePolicyWasNotSent(t *testing.T) {
	var record strings.Builder
	guard := chatIn(t, "memory", fiveCalls, wire.PreToolCall)
	require.NoError(t, call(t, guard, "search", nil))
	want := facts(t, guard).Get("envelope").Get("session").With("time_ms", value.Value{})
	guard.Audit = &enforce.Audit{Record: &record}
	guard.Runtime = hooked{guard.Runtime, func(request wire.Request) { assert.NotContains(t, request.Snapshot.JSON(), "search") }}
	require.NoError(t, refund(t, guard))
	assert.Equal(t, want, parseLines(t, record.String())[0].Get("snapshot").Get("envelope").Get("session").With("time_ms", value.Value{}))
}

func TestALineSaysWhoDidWhat(t *testing.T) {
	var log strings.Builder
	guard := chatIn(t, "memory", askForRefunds, wire.PreToolCall)
	guard.Audit = &enforce.Audit{Log: &log, Attributes: map[string]string{"region": "eu"}}
	guard.ToolCallID, guard.Session.Attributes = "c1", map[string]string{"plan": "free"}
	require.NoError(t, refund(t, approving(guard, func() {})))
	lines := parseLines(t, log.String())
	_, err := time.Parse(time.RFC3339, lines[1].Get("time").Str())
	require.NoError(t, err)
	assert.JSONEq(t, `{"audit_version":1,"event":"approved","session":"chat","tenant":"acme","intervention_point":"pre_tool_call","tool":"refund","call_id":"c1",
		"approver":"pat","attributes":{"plan":"free","region":"eu"},"action_identity":`+lines[0].Get("action_identity").JSON()+`,
		"policy_digest":"`+guard.Runtime.Describe().PolicyDigest+`"}`, lines[1].With("time", value.Value{}).JSON())
}

func TestANameCannotForgeALineOrFillTheLog(t *testing.T) {
	const forged = "a\"}\n{\"event\":\"approved\"}\r\u0085\u2028\u2029\x1b[2J\\"
	var log, record strings.Builder
	guard := chatIn(t, "memory", "", wire.PreToolCall)
	guard.Audit = &enforce.Audit{Log: &log, Record: &record, Attributes: map[string]string{forged: forged}}
	guard.ToolCallID, guard.Session.ID = forged+strings.Repeat("x", 999), forged
	require.NoError(t, call(t, guard, guard.ToolCallID, nil))
	for _, text := range []string{log.String(), record.String()} {
		require.Equal(t, "allow ran", events(t, text))
		assert.False(t, strings.ContainsAny(text, "\r\u0085\u2028\u2029\x1b"), text)
		line := parseLines(t, text)[0]
		assert.Equal(t, []string{guard.ToolCallID[:256], guard.ToolCallID[:256]}, []string{line.Get("tool").Str(), line.Get("call_id").Str()})
	}
}

func TestALogThatCannotBeWrittenBlocksOnlyIfItIsRequired(t *testing.T) {
	broken := writerFunc(func([]byte) (int, error) { return 0, errors.New("disk on fire") })
	for _, tc := range []struct {
		audit *enforce.Audit
		mode  wire.Mode
		runs  int
	}{
		{&enforce.Audit{Log: broken}, wire.Enforce, 2},
		{&enforce.Audit{Log: broken, Required: true}, wire.EvaluateOnly, 2},
		{&enforce.Audit{Log: broken, Required: true}, wire.Enforce, 0},
		{&enforce.Audit{Log: io.Discard, Record: broken, Required: true}, wire.Enforce, 0},
	} {
		guard, reports, runs := chatIn(t, "memory", ""), 0, 0
		guard.Audit, guard.Mode, tc.audit.Report = tc.audit, tc.mode, func(error) { reports++ }
		for _, guard.Session = range []*enforce.Session{guard.Session, nil} {
			_, err := enforce.Tool(t.Context(), guard, "refund", object{}, func(context.Context, object) (int, error) {
				runs++
				return 0, nil
			})
			if tc.runs == 0 {
				require.ErrorContains(t, err, "disk on fire")
			} else {
				require.NoError(t, err)
			}
		}
		assert.Equal(t, []int{tc.runs, 1}, []int{runs, reports})
	}
}

func TestARequiredLineThatFailsAfterTheActionLosesNoTokens(t *testing.T) {
	guard := chatIn(t, "memory", "")
	guard.Audit = &enforce.Audit{Required: true, Report: func(error) {}, Log: writerFunc(func(lines []byte) (int, error) {
		if strings.Contains(string(lines), `"ran"`) {
			return 0, errors.New("disk on fire")
		}
		return len(lines), nil
	})}
	require.ErrorContains(t, respond(t, guard, `{"usage":{"total_tokens":7}}`), "disk on fire")
	require.ErrorContains(t, refund(t, guard), "disk on fire")
	assert.Equal(t, []string{"7", "withheld"}, []string{counter(t, guard, "token_count"), ofCalls(t, guard, "outcome")})
}

func TestALogSurvivesRotationAndACutLine(t *testing.T) {
	folder := t.TempDir()
	path, guard := testfile.Write(t, folder, "logs/audit.jsonl", `{"audit_vers`), guarding(t, verdicts{wire.PreToolCall: allow})
	guard.Audit = openAudit(t, path, "")
	guard.Audit.Required, guard.Audit.Report = true, func(error) {}
	require.NoError(t, refund(t, guard))
	require.NoError(t, os.Rename(path, path+".1"))
	require.NoError(t, refund(t, guard))
	assert.Equal(t, "allow ran", events(t, strings.TrimPrefix(readFile(t, path+".1"), "{\"audit_vers\n")))
	assert.Equal(t, "allow ran", events(t, readFile(t, path)))

	require.NoError(t, os.RemoveAll(filepath.Dir(path)))
	require.ErrorContains(t, refund(t, guard), path)
	require.NoError(t, os.Mkdir(filepath.Dir(path), 0o700))
	require.NoError(t, refund(t, guard))
	assert.Equal(t, "allow ran", events(t, readFile(t, path)))
}

func TestProcessesShareAFile(t *testing.T) {
	if arguments, isChild := childArguments(); isChild {
		guard := guarding(t, verdicts{wire.PreToolCall: allow})
		guard.Audit = openAudit(t, "", arguments[0])
		_, _ = io.ReadAll(os.Stdin)
		atOnce(50, func() error { return call(t, guard, "long", object{"text": strings.Repeat("a", 20_000)}) })
		return
	}
	path := filepath.Join(t.TempDir(), "record.jsonl")
	inProcesses(t, 2, path)
	// A process that opens the file in the middle of another's write adds an empty line.
	written := events(t, strings.ReplaceAll(readFile(t, path), "\n\n", "\n"))
	assert.Equal(t, []int{100, 100}, []int{strings.Count(written, "allow"), strings.Count(written, "ran")})
}

func TestOnlyItsOwnerReadsARecord(t *testing.T) {
	path := testfile.Write(t, t.TempDir(), "record.jsonl", "")
	require.NoError(t, os.Chmod(path, 0o644))
	guard := guarding(t, verdicts{wire.PreToolCall: allow})
	guard.Audit = openAudit(t, "", path)
	require.NoError(t, os.Rename(path, path+".1"))
	require.NoError(t, refund(t, guard))
	for _, name := range []string{path, path + ".1"} {
		info, err := os.Stat(name)
		require.NoError(t, err)
		assert.Equal(t, os.FileMode(0o600), info.Mode().Perm())
	}
	_, err := enforce.OpenAudit(path, path)
	assert.ErrorContains(t, err, "also the audit log")
}
