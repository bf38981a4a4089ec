package replay_test

import (
	"bytes"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/libacs/libacs/cmd/acs/internal/replay"
	"github.com/libacs/libacs/core"
	"github.com/libacs/libacs/wire"
)

// No record or file of requests ends a replay, and each line is reported at most once, in order.
func FuzzReplay(f *testing.F) {
	const record = `{"record_version":1,"event":"decision","intervention_point":"input","decision":"deny","reason":"a","annotations":{},"snapshot":{"input":1}}` + "\n"
	f.Add([]byte(record+`{"record_version":1,"event":"ran"}`+"\r\n"+record[:40]), true)
	f.Add([]byte(pay(1)+`{"audit_version":1}`+"\n[\n"), false)
	f.Add([]byte("\xff\xfe{\x00}\x00\n\x00"), false)
	loaded, err := core.New(f.Context(), wire.Source{Text: `{agent_control_specification_version: 0.3.1-beta,
policies: {p: {type: test, verdict: {decision: allow}}}, intervention_points: {input: {policy: {id: p}, policy_target: $.input}}}`}, core.Options{})
	require.NoError(f, err)
	f.Fuzz(func(t *testing.T, text []byte, isRecord bool) {
		last := 0
		_, err := replay.Run(t.Context(), bytes.NewReader(text), replay.Config{
			Runtimes: []*core.Runtime{loaded}, Recorded: isRecord, IsRecord: isRecord, Workers: 1,
			Found: func(finding replay.Finding) error {
				if finding.Line <= last {
					return fmt.Errorf("line %d came after line %d", finding.Line, last)
				}
				last = finding.Line
				return nil
			},
		})
		require.NoError(t, err)
	})
}
