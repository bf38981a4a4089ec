package serve_test

import (
	"bytes"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gopkg.in/yaml.v3"

	"github.com/libacs/libacs/cmd/acs/internal/serve"
)

const root = "../../../../"

func read(t *testing.T, name string) []byte {
	text, err := os.ReadFile(root + name)
	require.NoError(t, err)
	return text
}

func TestTheStarterAllowsTheManualsRequest(t *testing.T) {
	s := start(t, "../author/starter/manifest.yaml")
	documented := regexp.MustCompile(`curl .* -d '(.*)'`).FindSubmatch(read(t, "docs/server.md"))[1]
	require.Equal(t, "allow", s.evaluate(string(documented)).verdict("decision"))
}

func TestAnswersMatchTheOpenAPIFile(t *testing.T) {
	var api map[string]any
	require.NoError(t, yaml.Unmarshal(read(t, "deploy/openapi.yaml"), &api))
	compiler := jsonschema.NewCompiler()
	require.NoError(t, compiler.AddResource(root+"deploy/openapi.yaml", api))
	s := start(t, versioned(t, t.TempDir(), 1), "--max-body-bytes=200")

	for _, tc := range []struct {
		method, path string
		got          answer
	}{
		{"post", "/v1/evaluate", s.evaluate(hello)},
		{"post", "/v1/evaluate", s.evaluate("[")},
		{"post", "/v1/evaluate", s.evaluate(strings.Repeat(" ", 201))},
		{"post", "/v1/evaluate", s.evaluate(hello, "Origin: null")},
		{"post", "/v1/operations/{name}", s.operate("identity", "1")},
		{"post", "/v1/operations/{name}", s.operate("write_back", "[")},
		{"post", "/v1/operations/{name}", s.operate("capture", "{}")},
		{"post", "/v1/operations/{name}", s.operate("identity", strings.Repeat(" ", 201))},
		{"get", "/v1/describe", s.get("/v1/describe")},
		{"get", "/healthz", s.get("/healthz")},
		{"get", "/readyz", s.get("/readyz")},
	} {
		response := api
		for _, key := range []string{"paths", tc.path, tc.method, "responses", fmt.Sprint(tc.got.status)} {
			require.Contains(t, response, key)
			response = response[key].(map[string]any)
		}
		place, isShared := response["$ref"].(string)
		if !isShared {
			place = fmt.Sprintf("#/paths/%s/%s/responses/%d", strings.ReplaceAll(tc.path, "/", "~1"), tc.method, tc.got.status)
		}
		schema, err := compiler.Compile(root + "deploy/openapi.yaml" + place + "/content/application~1json/schema")
		require.NoError(t, err)
		body, err := jsonschema.UnmarshalJSON(strings.NewReader(tc.got.text))
		require.NoError(t, err)
		assert.NoError(t, schema.Validate(body), place)
	}
}

func TestKubernetesArgumentsParse(t *testing.T) {
	var deployment struct {
		Spec struct {
			Template struct {
				Spec struct{ Containers []struct{ Args []string } }
			}
		}
	}
	require.NoError(t, yaml.NewDecoder(bytes.NewReader(read(t, "deploy/kubernetes.yaml"))).Decode(&deployment))
	args := deployment.Spec.Template.Spec.Containers[0].Args
	assert.Equal(t, "serve", args[0])
	assert.NoError(t, serve.Command().ParseFlags(args[1:]))
}
