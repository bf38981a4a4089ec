package security_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/libacs/libacs/internal/jsonpath"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

// Any bytes get a verdict. Only a request for a known tool gets the policy's, and
// its input is what the standard library reads in those bytes.
func FuzzRequest(f *testing.F) {
	f.Add([]byte(`{"intervention_point":"pre_tool_call","snapshot":` + sendCall + `}`))
	f.Add([]byte(`{"snapshot":{"input":{"body":[-0,1e2,"\ud83d\ude00"]}},"mode":"evaluate_only","telemetry":true,"intervention_point":"input"}`))
	f.Add([]byte(`{"intervention_point":"input","snapshot":{"input":1,"input":2},"include_policy_input":true}`))
	runtime := deciding(f, redact).runtime
	f.Fuzz(func(t *testing.T, text []byte) {
		answer, result := runtime.Evaluate(t.Context(), nil, text)
		require.NotContains(t, fmt.Sprint(result.Diagnostics), "panicked")
		if result.Verdict.Decision != wire.Transform {
			require.True(t, strings.HasPrefix(result.Verdict.ReasonText(), wire.ReservedPrefix))
			requireRuntimeDeny(t, parse(t, answer), result.Verdict.ReasonText())
			return
		}
		var members map[string]raw
		require.NoError(t, json.Unmarshal(text, &members))
		require.Equal(t, "transform", decision(parse(t, answer)))
		require.Equal(t, readBack(t, string(members["snapshot"])), readBack(t, result.PolicyInput.Snapshot.JSON()))
		if result.PolicyInput.Point == wire.PreToolCall {
			require.Equal(t, "send", result.PolicyInput.Snapshot.Get("tool_call").Get("name").Str())
		}
	})
}

// A path that parses means the same once written out again. Replace works exactly
// where Read does, and putting the old value back restores the document.
func FuzzPath(f *testing.F) {
	f.Add(`$.a[1]["b.c"]`, `{"a":[0,{"b.c":null}],"z":1}`)
	f.Add(`$policy_target["\u0000\""].é`, `{"\u0000\"":{"é":[]}}`)
	f.Add(`$target[18446744073709551615]`, `[1]`)
	f.Fuzz(func(t *testing.T, text, documentText string) {
		path, pathErr := jsonpath.Parse(text, true)
		document, documentErr := value.Parse([]byte(documentText))
		if pathErr != nil || documentErr != nil || !utf8.ValidString(text) {
			return
		}
		written := string(path.Root)
		for _, step := range path.Steps {
			written += step.String()
		}
		again, err := jsonpath.Parse(written, false)
		require.NoError(t, err)
		require.Equal(t, path.Steps, again.Steps)

		old, failure := path.Read(document)
		changed, ok := path.Replace(document, value.String("new"))
		require.Equal(t, failure == nil, ok)
		if ok {
			now, _ := path.Read(parse(t, []byte(changed.JSON())))
			require.Equal(t, "new", now.Str())
			restored, _ := path.Replace(changed, old)
			require.Equal(t, document, restored)
		}
	})
}
