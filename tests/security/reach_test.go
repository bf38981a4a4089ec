package security_test

import (
	"encoding/base64"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/libacs/libacs/internal/service"
	"github.com/libacs/libacs/internal/testfile"
	"github.com/libacs/libacs/wire"
)

func TestRegoCannotCallOutUnlessTheHostAllows(t *testing.T) {
	for _, rules := range []string{
		`verdict := http.send(x)`, `verdict := net.lookup_ip_addr(x)`, `verdict := opa.runtime()`,
		"f(_) := 1\nverdict := v if { v := f(x) with f as http.send }",
	} {
		_, err := tryLoad(t, regoConfig(rules), service.Host{})
		assert.ErrorContains(t, err, "allow_builtins", rules)
	}
}

// countingServer serves a schema that accepts anything.
func countingServer(t *testing.T) (string, *atomic.Int64) {
	var requests atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		requests.Add(1)
		_, _ = io.WriteString(w, "{}")
	}))
	t.Cleanup(server.Close)
	return server.URL, &requests
}

func TestSchemaReferencesReachNoServerAndNoFile(t *testing.T) {
	server, requests := countingServer(t)
	folder := t.TempDir()
	testfile.Write(t, folder, "schema.json", "{}")
	folder = filepath.ToSlash(folder)
	for _, check := range []string{`json.match_schema({}, x)[0]`, `json.verify_schema(x)[0]`} {
		// A bundle's own tests may replace the built-in, which must not lift the guard.
		config := regoConfig(`default verdict := {"decision": "deny"}
verdict := {"decision": "allow"} if ` + check + `
test_it if { verdict with json.match_schema as [true, []] with json.verify_schema as [true, null] }`)
		guarded := load(t, config, service.Host{})
		config["allow_builtins"] = []string{"json.match_schema", "json.verify_schema"}
		allowed := load(t, config, service.Host{})
		for _, schema := range []any{
			object{"$ref": server + "/schema.json"},
			object{"$ref": "file://" + folder + "/schema.json"},
			object{"allOf": []object{{"$ref": "FILE://" + folder + "/schema.json"}}},
			object{"$id": "file://" + folder + "/other.json", "allOf": []object{{"$ref": "schema.json"}}},
			`{"\u0024ref": "\u0066ile://` + folder + `/schema.json"}`,
		} {
			snapshot, before := string(toJSON(t, object{"input": schema})), requests.Load()
			assert.Equal(t, "deny", decision(guarded.evaluate("input", snapshot)), snapshot)
			assert.Equal(t, before, requests.Load())
			assert.Equal(t, "allow", decision(allowed.evaluate("input", snapshot)), snapshot)
		}
	}
}

func TestAddressesInTokensAndMetaSchemasAreNotFollowed(t *testing.T) {
	server, requests := countingServer(t)
	// If it were read, this meta-schema would refuse every schema.
	metaSchema := "file://" + filepath.ToSlash(testfile.Write(t, t.TempDir(), "meta.json", `{"not": {}}`))
	header := base64.RawURLEncoding.EncodeToString(toJSON(t, object{"alg": "HS256", "jku": server, "x5u": server}))
	runtime := load(t, regoConfig(`verdict := {"decision": "allow"} if {
	not io.jwt.decode_verify(x.token, {"secret": "k"})[0]
	every meta in x.metas { json.match_schema({}, {"$schema": meta})[0] }
}`), service.Host{})
	result := runtime.evaluate("input", string(toJSON(t, object{"input": object{"token": header + ".e30.AAAA", "metas": []string{server, metaSchema}}})))
	require.Equal(t, string(wire.Allow), decision(result), result.Get("diagnostics").JSON())
	assert.Zero(t, requests.Load())
}
