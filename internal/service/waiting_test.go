package service_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/libacs/libacs/internal/service"
	"github.com/libacs/libacs/wire/value"
)

const request = `{"intervention_point":"input","snapshot":{"input":"a"}}`

func load(t *testing.T, annotator string, byHost bool) *service.Runtime {
	manifest := `
agent_control_specification_version: 0.3.1-beta
annotators: {scan: ` + annotator + `}
policies: {p: {type: test, verdict: {decision: allow}}}
intervention_points: {input: {policy_target: $.input, policy: {id: p}, annotations: {scan: {from: $policy_target}}}}`
	config := value.Object(map[string]value.Value{
		"manifest": value.String(manifest), "host_annotators": value.Bool(byHost), "host_policies": value.Bool(byHost),
	})
	runtime, err := service.New(t.Context(), []byte(config.JSON()), service.Host{Getenv: os.Getenv})
	require.NoError(t, err)
	t.Cleanup(runtime.Close)
	return runtime
}

func call(t *testing.T, runtime *service.Runtime, operation, format string, members ...any) value.Value {
	return value.MustParse(string(runtime.Call(t.Context(), nil, operation, fmt.Appendf(nil, format, members...))))
}

func TestTimeInAHostsQueueDoesNotCount(t *testing.T) {
	for _, tc := range []struct {
		name            string
		queued, running time.Duration
		want            string
	}{
		{"a long wait and a quick answer", time.Hour, time.Millisecond, `"decision":"allow"`},
		{"a late answer", time.Hour, 31 * time.Second, "annotation_timeout"},
		{"no answer", time.Hour, time.Hour, "no evaluation waits"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				runtime := load(t, "{type: classifier}", true)
				step := call(t, runtime, "evaluate", request)
				for step.Get("need").Exists() {
					id := step.Get("id").JSON()
					call(t, runtime, "hold", `{"id":%s,"held":true}`, id)
					time.Sleep(tc.queued)
					call(t, runtime, "hold", `{"id":%s,"held":false}`, id)
					time.Sleep(tc.running)
					// This must not give a running step more time.
					call(t, runtime, "hold", `{"id":%s,"held":false}`, id)
					step = call(t, runtime, "resume", `{"id":%s,"output":"{\"decision\":\"allow\"}"}`, id)
				}
				assert.Contains(t, step.JSON(), tc.want)
			})
		})
	}
}

func TestSubmittedStepsAreCollectedAsTheyEnd(t *testing.T) {
	arrived, release := make(chan struct{}, 3), make(chan struct{})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		arrived <- struct{}{}
		<-release
		_, _ = w.Write([]byte("{}"))
	}))
	defer server.Close()
	submit := func(queue string, ticket int) (runtime *service.Runtime, id string) {
		runtime = load(t, "{type: endpoint, timeout_ms: 60000, url: '"+server.URL+"'}", false)
		id = call(t, runtime, "evaluate", request).Get("id").JSON()
		const format = `{"queue":%q,"ticket":%d,"operation":"resume","arguments":{"id":%s,"env":{}}}`
		require.JSONEq(t, "{}", call(t, runtime, "submit", format, queue, ticket, id).JSON())
		<-arrived
		return runtime, id
	}
	collect := func(queue string) string {
		got := call(t, nil, "collect", `{"queue":%q}`, queue)
		return got.Get("ticket").JSON() + " " + got.Get("answer").Get("verdict").Get("decision").Str()
	}
	submit("ours", 1)
	cancelled, id := submit("ours", 2)
	closed, _ := submit("theirs", 3)

	closed.Close()
	call(t, cancelled, "cancel", `{"id":%s}`, id)
	assert.Equal(t, "2 deny", collect("ours"))
	close(release)
	assert.Equal(t, "1 allow", collect("ours"))
	assert.Equal(t, "3 deny", collect("theirs"))
}

func TestIncompleteBackgroundCallsAreRefused(t *testing.T) {
	for _, tc := range [][2]string{
		{"collect", `{}`},
		{"submit", `{"ticket":1,"operation":"version","arguments":{}}`},
		{"submit", `{"queue":"q","operation":"version","arguments":{}}`},
		{"submit", `{"queue":"q","ticket":1,"arguments":{}}`},
		{"submit", `{"queue":"q","ticket":1,"operation":"version"}`},
	} {
		assert.Contains(t, call(t, nil, tc[0], "%s", tc[1]).Get("error").Get("message").Str(), tc[0]+" needs")
	}
}
