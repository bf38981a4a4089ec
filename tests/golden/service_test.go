package golden_test

import (
	"os"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/libacs/libacs/internal/document"
	"github.com/libacs/libacs/internal/service"
	"github.com/libacs/libacs/wire/value"
)

// schema returns a function that holds JSON against one of the schemas in wire/.
func schema(t *testing.T, name string) func(*testing.T, string) {
	compiled, err := jsonschema.NewCompiler().Compile("../../wire/" + name + ".schema.json")
	require.NoError(t, err)
	return func(t *testing.T, text string) {
		instance, err := jsonschema.UnmarshalJSON(strings.NewReader(text))
		require.NoError(t, err)
		assert.NoError(t, compiled.Validate(instance))
	}
}

func (c goldenCase) configuration(t *testing.T) value.Value {
	config, err := value.From(c.source(t))
	require.NoError(t, err)
	for name, option := range c.Get("options").Members() {
		config = config.With(name, option)
	}
	return config.With("host_annotators", value.Bool(c.hasAnnotator())).With("host_policies", value.Bool(c.hasDispatcher()))
}

func TestStepwiseFormAndSchemas(t *testing.T) {
	checkManifest, checkConfig := schema(t, "manifest"), schema(t, "configuration")
	checkRequest, checkResult, checkStep := schema(t, "request"), schema(t, "result"), schema(t, "step")
	eachCase(t, func(t *testing.T, c goldenCase) {
		config := c.configuration(t).JSON()
		runtime, err := service.New(t.Context(), []byte(config), service.Host{Getenv: os.Getenv})
		if !c.loaded(t, err) {
			return
		}
		defer runtime.Close()
		checkConfig(t, config)
		if text := c.Get("manifest"); text.Exists() {
			manifest, err := document.Parse("manifest", text.Str(), 1<<20)
			require.NoError(t, err)
			checkManifest(t, manifest.Value().JSON())
		}

		request := value.Object(map[string]value.Value{
			"intervention_point": c.Get("intervention_point"), "mode": c.Get("mode"), "snapshot": c.Get("snapshot"), "telemetry": value.Bool(true),
		})
		host := &scriptedHost{goldenCase: c}
		answer := runtime.Call(t.Context(), nil, "evaluate", []byte(request.JSON()))
		for step := value.MustParse(string(answer)); step.Get("need").Exists(); step = value.MustParse(string(answer)) {
			checkStep(t, step.JSON())
			answer = runtime.Call(t.Context(), nil, "resume", []byte(host.answer(step).JSON()))
		}
		host.checkResult(t, answer)
		checkResult(t, string(answer))
		if value.MustParse(string(answer)).Get("input_identity").IsSet() {
			checkRequest(t, request.JSON())
		}
	})
}

func (h *scriptedHost) answer(step value.Value) value.Value {
	resume := value.Object(map[string]value.Value{"id": step.Get("id")})
	var output []byte
	var err error
	switch step.Get("need").Str() {
	case "io":
		return resume.With("env", value.Object(nil))
	case "annotator":
		output, err = h.annotate(step.Get("name").Str())
	default:
		output, err = h.dispatch(step.Get("invocation"))
	}
	if err != nil {
		return resume.With("failure", value.String("failed"))
	}
	return resume.With("output", value.String(string(output)))
}
