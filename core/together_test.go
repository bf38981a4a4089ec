package core_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/libacs/libacs/core"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

var request = wire.Request{Point: wire.Input, Snapshot: value.MustParse(`{"input":"text"}`)}

// meeting lets a, b and c go on only once all three have been asked.
func meeting() func(name string) {
	var all sync.WaitGroup
	all.Add(3)
	return func(name string) {
		if name != "d" {
			all.Done()
			all.Wait()
		}
	}
}

func TestAnnotatorsRunTogether(t *testing.T) {
	text, err := os.ReadFile("../tests/golden/together.yaml")
	require.NoError(t, err)
	meet := meeting()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		meet(path.Base(r.URL.Path))
		fmt.Fprintf(w, "%q", path.Base(r.URL.Path))
	}))
	defer server.Close()
	manifest := string(text)
	for _, name := range []string{"a", "b", "c", "d"} {
		manifest = strings.Replace(manifest, name+": {type: classifier", fmt.Sprintf("%s: {type: classifier, url: '%s/%[1]s'", name, server.URL), 1)
	}
	meetInHost := meeting()
	for name, options := range map[string]core.Options{
		"bundled": {},
		"the host's": {
			Options: wire.Options{ConcurrentAnnotators: new(true)},
			Annotator: func(_ context.Context, name string, _ value.Value, _ wire.PolicyInput) ([]byte, error) {
				meetInHost(name)
				return fmt.Appendf(nil, "%q", name), nil
			},
		},
	} {
		runtime, err := core.New(t.Context(), wire.Source{Text: manifest}, options)
		require.NoError(t, err)
		require.Equal(t, "abcd", *runtime.Evaluate(t.Context(), request).Verdict.Reason, name)
	}
}

// generatedPoint has annotators that need earlier letters. A name says how its annotator ends.
func generatedPoint(seeded *rand.Rand, url string) string {
	var names, declared, bound []string
	for _, letter := range seeded.Perm(1 + seeded.IntN(5)) {
		name := string(rune('a'+letter)) + []string{"", "", "", "", "", "_fails", "_poses"}[seeded.IntN(7)]
		from, needs := []string{"$target", "$target", "$target", "$target", "$snap.none"}[seeded.IntN(5)], ""
		if len(names) > 0 && seeded.IntN(2) == 0 {
			needs = names[seeded.IntN(len(names))]
			from = "$pi.annotations." + needs + ".asked"
		}
		names = append(names, name)
		declared = append(declared, fmt.Sprintf("%s: {type: endpoint, url: '%s/%[1]s'}", name, url))
		bound = append(bound, fmt.Sprintf("%s: {from: %s, needs: [%s]}", name, from, needs))
	}
	return fmt.Sprintf(`
agent_control_specification_version: 0.5.0-alpha.1
annotators: {%s}
policies: {open: {type: test, verdict: {decision: allow}}}
intervention_points: {input: {policy_target: $.input, policy: {id: open}, annotations: {%s}}}`, strings.Join(declared, ", "), strings.Join(bound, ", "))
}

// annotation takes a different time on each call, so that annotators end in any order.
func annotation(name, text string) ([]byte, error) {
	time.Sleep(rand.N(2 * time.Millisecond))
	switch {
	case strings.HasSuffix(name, "_fails"):
		return nil, errors.New("failed")
	case strings.HasSuffix(name, "_poses"):
		return []byte(`{"reason":"runtime_error:none"}`), nil
	}
	return fmt.Appendf(nil, `{"asked":"%s %s"}`, name, text), nil
}

func TestRunningTogetherChangesNoVerdictAndNoFailure(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		sent, _ := value.Parse(body)
		output, err := annotation(path.Base(r.URL.Path), sent.Get("input").Str())
		if err != nil {
			w.WriteHeader(http.StatusBadRequest)
		}
		_, _ = w.Write(output)
	}))
	defer server.Close()
	var running, overlaps atomic.Int32
	host := func(_ context.Context, name string, _ value.Value, input wire.PolicyInput) ([]byte, error) {
		text := input.Target.Str()
		for _, needed := range input.Annotations.Members() {
			text = needed.Get("asked").Str()
		}
		return annotation(name, text)
	}
	alone := func(ctx context.Context, name string, config value.Value, input wire.PolicyInput) ([]byte, error) {
		overlaps.Add(running.Add(1) - 1)
		defer running.Add(-1)
		return host(ctx, name, config, input)
	}
	seeded, decisions := rand.New(rand.NewPCG(1, 1)), map[wire.Decision]int{}
	for range 120 {
		manifest := generatedPoint(seeded, server.URL)
		outcome := func(options core.Options) string {
			runtime, err := core.New(t.Context(), wire.Source{Text: manifest}, options)
			require.NoError(t, err)
			result := runtime.Evaluate(t.Context(), request)
			if decisions[result.Verdict.Decision]++; result.Verdict.Decision == wire.Allow {
				return result.InputIdentity
			}
			culprit, _, _ := strings.Cut(result.Diagnostics[0].Message, ":")
			return fmt.Sprint(*result.Verdict.Reason, culprit, result.Diagnostics[0].Position)
		}
		inSequence := outcome(core.Options{Annotator: alone})
		require.Equal(t, inSequence, outcome(core.Options{Annotator: host, Options: wire.Options{ConcurrentAnnotators: new(true)}}), manifest)
		require.Equal(t, inSequence, outcome(core.Options{}), manifest)
	}
	require.Zero(t, overlaps.Load(), "a host that did not opt in")
	require.Greater(t, min(decisions[wire.Allow], decisions[wire.Deny]), 60)
}

func TestAHostCanPutBundledAnnotatorsInSequence(t *testing.T) {
	var running, overlaps atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		overlaps.Add(running.Add(1) - 1)
		time.Sleep(10 * time.Millisecond)
		running.Add(-1)
		_, _ = io.WriteString(w, `"x"`)
	}))
	defer server.Close()
	text, err := os.ReadFile("../tests/golden/together.yaml")
	require.NoError(t, err)
	manifest := strings.ReplaceAll(string(text), "classifier", "classifier, url: '"+server.URL+"'")
	runtime, err := core.New(t.Context(), wire.Source{Text: manifest}, core.Options{Options: wire.Options{ConcurrentAnnotators: new(false)}})
	require.NoError(t, err)
	require.Equal(t, "xxxx", *runtime.Evaluate(t.Context(), request).Verdict.Reason)
	require.Zero(t, overlaps.Load())
}
