//go:build linux && !race

package limits_test

import (
	"bufio"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gopkg.in/yaml.v3"

	"github.com/libacs/libacs/internal/testfile"
)

func TestServeUnderLoad(t *testing.T) {
	const row = `{"id":1,"sku":"A1","qty":1,"price":9.5,"ok":true}`
	command, folder := buildCommand(t), servedPolicy(t)

	t.Run("the Kubernetes file's limits fit its memory", func(t *testing.T) {
		container := readContainer(t)
		// A large node has many cores, and the file sets no limit on them.
		env := []string{"GOMAXPROCS=64"}
		for _, variable := range container.Env {
			env = append(env, variable.Name+"="+variable.Value)
		}
		// The last of a repeated flag wins.
		s := startServe(t, command, folder, env, append(container.Args, "--listen=127.0.0.1:0", "--token-file=token")...)
		largest := numberAfter(t, "--max-body-bytes=", strings.Join(container.Args, " "))

		var load sync.WaitGroup
		for _, shape := range []struct {
			element     string
			size, count int
		}{
			{row, largest, 10},
			{`"` + strings.Repeat(`\"x`, 300) + `"`, largest, 16},
			{"0", largest, 2},
			{"{}", largest, 2},
			{"[[[[[[[[0]]]]]]]]", largest, 2},
			{`{"":{"":{"":{}}}}`, largest, 2},
			// These are the largest that run beside the others.
			{`{"":{"":{"":{}}}}`, 256 << 10, 16},
		} {
			for _, point := range []string{"input", "output"} {
				request := requestOf(point, shape.element, shape.size)
				for i := range shape.count / 2 {
					var body io.Reader = strings.NewReader(request)
					if i%2 == 1 {
						// This hides the length, so the body goes in chunks.
						body = io.MultiReader(body)
					}
					load.Go(func() { s.assertAllowed(t, body) })
				}
			}
		}
		load.Wait()

		limit, inGiB := strings.CutSuffix(container.Resources.Limits.Memory, "Gi")
		require.True(t, inGiB)
		status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", s.pid))
		require.NoError(t, err)
		peakMiB := numberAfter(t, "VmHWM:", string(status)) >> 10
		t.Logf("peak resident memory: %d MiB", peakMiB)
		assert.Less(t, peakMiB, numberAfter(t, "", limit)<<10)
	})

	t.Run("the defaults serve twelve results of 190000 rows", func(t *testing.T) {
		s := startServe(t, command, folder, []string{}, "serve", "--listen=127.0.0.1:0", "--token-file=token")
		request := requestOf("input", row, 190_000*(len(row)+1)+100)
		var load sync.WaitGroup
		for range 12 {
			load.Go(func() { s.assertAllowed(t, strings.NewReader(request)) })
		}
		load.Wait()
	})
}

func buildCommand(t *testing.T) string {
	// go test reruns a cached test only if something that it looked at has changed.
	for _, sources := range []string{"../../cmd", "../../internal"} {
		require.NoError(t, filepath.WalkDir(sources, func(_ string, _ fs.DirEntry, err error) error { return err }))
	}
	command := filepath.Join(t.TempDir(), "acs")
	build := exec.CommandContext(t.Context(), "go", "build", "-trimpath", "-o", command, "../../cmd/acs")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	output, err := build.CombinedOutput()
	require.NoError(t, err, "%s", output)
	return command
}

// servedPolicy has Rego convert the whole target, at output after an annotator.
func servedPolicy(t *testing.T) (folder string) {
	annotator := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		fmt.Fprint(w, "{}")
	}))
	t.Cleanup(annotator.Close)
	folder = t.TempDir()
	testfile.Write(t, folder, "token", "sesame")
	testfile.Write(t, folder, "policy/p.rego", `package p
verdict := {"decision": "allow"} if count(input.policy_target.value) > 0`)
	testfile.Write(t, folder, "manifest.yaml", `
agent_control_specification_version: 0.3.1-beta
policies: {p: {type: rego, bundle: policy, query: data.p.verdict}}
annotators: {a: {type: endpoint, url: "`+annotator.URL+`"}}
intervention_points:
  input: {policy: {id: p}, policy_target: $.input}
  output: {policy: {id: p}, policy_target: $.input, annotations: {a: {from: $.input}}}`)
	return folder
}

type deployedContainer struct {
	Args      []string
	Env       []struct{ Name, Value string }
	Resources struct{ Limits struct{ Memory string } }
}

func readContainer(t *testing.T) deployedContainer {
	text, err := os.ReadFile("../../deploy/kubernetes.yaml")
	require.NoError(t, err)
	var deployment struct {
		Spec struct {
			Template struct {
				Spec struct{ Containers []deployedContainer }
			}
		}
	}
	require.NoError(t, yaml.Unmarshal(text, &deployment))
	return deployment.Spec.Template.Spec.Containers[0]
}

func numberAfter(t *testing.T, label, text string) int {
	match := regexp.MustCompile(label + `\s*(\d+)`).FindStringSubmatch(text)
	require.NotNil(t, match, label)
	number, err := strconv.Atoi(match[1])
	require.NoError(t, err)
	return number
}

// requestOf returns exactly size bytes, whose target is a list of the element.
func requestOf(point, element string, size int) string {
	opening, closing := `{"intervention_point":"`+point+`","snapshot":{"input":[`, element+`]}}`
	request := opening + strings.Repeat(element+",", (size-len(opening)-len(closing))/(len(element)+1)) + closing
	return request + strings.Repeat(" ", size-len(request))
}

type serveProcess struct {
	url string
	pid int
}

func startServe(t *testing.T, command, folder string, env []string, args ...string) serveProcess {
	// The end of the test kills it.
	child := exec.CommandContext(t.Context(), command, args...)
	child.Dir, child.Env, child.Stderr = folder, env, t.Output()
	stdout, err := child.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, child.Start())
	t.Cleanup(func() { _ = child.Wait() })
	line, err := bufio.NewReader(stdout).ReadString('\n')
	require.NoError(t, err)
	return serveProcess{strings.TrimSpace(strings.TrimPrefix(line, "listening on ")), child.Process.Pid}
}

func (s serveProcess) assertAllowed(t *testing.T, body io.Reader) {
	request, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, s.url+"/v1/evaluate", body)
	request.Header.Set("Authorization", "Bearer sesame")
	response, err := http.DefaultClient.Do(request)
	if !assert.NoError(t, err) {
		return
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	assert.NoError(t, err)
	assert.Equal(t, http.StatusOK, response.StatusCode)
	assert.Contains(t, string(answer), `"decision":"allow"`)
}
