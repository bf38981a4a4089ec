package docs_test

import (
	"context"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/libacs/libacs/core"
	"github.com/libacs/libacs/internal/service"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

const root = "../.."

func read(t *testing.T, path string) string {
	text, err := os.ReadFile(filepath.Join(root, path))
	require.NoError(t, err)
	return string(text)
}

func sample(t *testing.T, page, language string) string {
	found := regexp.MustCompile("(?s)```" + language + "\n(.*?)```").FindStringSubmatch(read(t, page))
	require.NotNil(t, found)
	return found[1]
}

var (
	code        = regexp.MustCompile("(?s)```.*?```")
	link        = regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.*)$`)
	punctuation = regexp.MustCompile(`[^\w -]`)
)

func anchors(page string) (names []string) {
	for _, title := range heading.FindAllStringSubmatch(page, -1) {
		names = append(names, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(title[1]), ""), " ", "-"))
	}
	return names
}

func TestLinksResolveAndEveryPageIsListed(t *testing.T) {
	pages := []string{"README.md", "CONTRIBUTING.md", "SECURITY.md"}
	for index, folder := range map[string]string{"README.md": "docs/", "docs/reference/README.md": "docs/reference/"} {
		paths, err := filepath.Glob(filepath.Join(root, folder, "*.md"))
		require.NoError(t, err)
		for _, path := range paths {
			page := folder + filepath.Base(path)
			if page != index {
				assert.Contains(t, read(t, index), "("+strings.TrimPrefix(page, filepath.Dir(index)+"/")+")")
			}
			pages = append(pages, page)
		}
	}
	for _, page := range pages {
		for _, found := range link.FindAllStringSubmatch(code.ReplaceAllString(read(t, page), ""), -1) {
			target := page
			if found[1] != "" {
				target = filepath.Join(filepath.Dir(page), found[1])
			}
			_, err := os.Stat(filepath.Join(root, target))
			if assert.NoError(t, err, page) && found[2] != "" {
				assert.Contains(t, anchors(read(t, target)), found[2], page)
			}
		}
	}
}

func TestTheGoSamplesPrintWhatTheySay(t *testing.T) {
	samples := regexp.MustCompile("(?s)```go\n(.*?)```").FindAllStringSubmatch(read(t, "docs/go.md")+read(t, "docs/reference/go.md"), -1)
	require.NotEmpty(t, samples)
	for _, found := range samples {
		program, path := found[1], filepath.Join(t.TempDir(), "main.go")
		require.NoError(t, os.WriteFile(path, []byte(program), 0o600))
		// These are the acs command's settings, so OPA is not compiled once more.
		command := exec.CommandContext(t.Context(), "go", "run", "-trimpath", path)
		command.Dir, command.Env = root, append(os.Environ(), "CGO_ENABLED=0")
		output, err := command.CombinedOutput()
		require.NoError(t, err, "%s", output)
		promised := ""
		for _, comment := range regexp.MustCompile(`\) // (.*\n)`).FindAllStringSubmatch(program, -1) {
			promised += comment[1]
		}
		require.NotEmpty(t, promised)
		assert.Equal(t, promised, string(output))
	}
}

func TestTheManifestSampleDecides(t *testing.T) {
	manifest := sample(t, "docs/reference/manifest.md", "yaml")
	t.Chdir(root + "/examples/demo")
	runtime, err := core.New(t.Context(), wire.Source{Text: manifest}, core.Options{
		Annotator: func(context.Context, string, value.Value, wire.PolicyInput) ([]byte, error) { return []byte("0"), nil },
	})
	require.NoError(t, err)
	snapshot := value.MustParse(`{"tool_call": {"name": "refund", "args": {"amount": 101}}}`)
	assert.Equal(t, wire.Escalate, runtime.Evaluate(t.Context(), wire.Request{Point: wire.PreToolCall, Snapshot: snapshot}).Verdict.Decision)
	assert.Regexp(t, "^sha256:[0-9a-f]{64}$", runtime.PolicyDigest())
}

func TestTheRequestSampleGivesAnEventLikeTheSample(t *testing.T) {
	config := value.Object(map[string]value.Value{"manifest": value.String(`
agent_control_specification_version: 0.3.1-beta
policies: {open: {type: test, verdict: {decision: allow}}}
intervention_points: {input: {policy_target: $.input, policy: {id: open}}}`)})
	runtime, err := service.New(t.Context(), []byte(config.JSON()), service.Host{Getenv: os.Getenv})
	require.NoError(t, err)
	request := value.MustParse(sample(t, "docs/reference/c-abi.md", "json")).With("telemetry", value.Bool(true))
	answer, _ := runtime.Evaluate(t.Context(), nil, []byte(request.JSON()))
	event := value.MustParse(string(answer)).Get("events").Index(0)
	assert.Equal(t, "allow", event.Get("decision").Str())

	names := func(object value.Value) []string { return slices.Sorted(maps.Keys(maps.Collect(object.Members()))) }
	shown := value.MustParse(sample(t, "docs/telemetry.md", "json"))
	assert.Equal(t, names(event), names(shown))
	assert.Equal(t, names(event.Get("metadata")), names(shown.Get("metadata")))
}

func TestTheFlowSampleGetsTheAnswersThatItShows(t *testing.T) {
	samples := regexp.MustCompile("(?s)```json\n(.*?)```").FindAllStringSubmatch(read(t, "docs/reference/host-operations.md"), 3)
	require.Len(t, samples, 3)
	config := `{"manifest_path": "` + root + `/examples/demo/manifest.yaml"}`
	runtime, err := service.New(t.Context(), []byte(config), service.Host{Getenv: os.Getenv})
	require.NoError(t, err)

	first := string(runtime.Call(t.Context(), nil, "flow", []byte(samples[0][1])))
	shown, _, _ := strings.Cut(samples[1][1], "}, ...")
	assert.True(t, strings.HasPrefix(first, shown), first)

	request := strings.Replace(samples[2][1], "{...}", value.MustParse(first).Get("state").JSON(), 1)
	second := value.MustParse(string(runtime.Call(t.Context(), nil, "flow", []byte(request))))
	assert.Equal(t, "edit", second.Get("action").Str())
}

func TestEveryLimitIsInTheManualAndTheSchema(t *testing.T) {
	limits, err := value.From(wire.Limits{}.WithDefaults())
	require.NoError(t, err)
	for name := range limits.Members() {
		assert.Contains(t, read(t, "docs/reference/options.md"), "| `"+name+"` |")
		assert.Contains(t, read(t, "wire/configuration.schema.json"), `"`+name+`"`)
	}
}
