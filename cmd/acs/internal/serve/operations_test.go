package serve_test

import (
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/libacs/libacs/internal/service"
)

func TestOperationsAnswerAsTheLibraryDoes(t *testing.T) {
	s := start(t, versioned(t, t.TempDir(), 1))
	page := regexp.MustCompile(`(?s)^.*
## Streams|## Validation.*?
## Pieces`).ReplaceAllString(string(read(t, "docs/reference/host-operations.md")), "")
	names := []string{"policy_input", "identity"}
	for _, row := range regexp.MustCompile("(?m)^\\| `(\\w+)` \\|").FindAllStringSubmatch(page, -1) {
		names = append(names, row[1])
	}
	require.Subset(t, names, []string{"telemetry_attributes", "approval_resume"})

	var noRuntime *service.Runtime
	for _, name := range names {
		assert.Contains(t, string(read(t, "deploy/openapi.yaml")), "- "+name+"\n")
		for _, arguments := range []string{"{}", "["} {
			got := s.operate(name, arguments)
			assert.Equal(t, 200, got.status, name)
			assert.JSONEq(t, string(noRuntime.Call(t.Context(), nil, name, []byte(arguments))), got.text, name)
		}
	}
	assert.JSONEq(t, `{"edits": [{"path": [], "value": "x"}]}`,
		s.operate("write_back", `{"intervention_point": "input", "transformed_policy_target": "x"}`).text)
}

func TestRefusedOperationsAreErrors(t *testing.T) {
	s := start(t, versioned(t, t.TempDir(), 1), "--max-body-bytes=2")
	refused := func(status int, got answer) {
		t.Helper()
		assert.Equal(t, status, got.status, got.text)
		assert.True(t, strings.HasPrefix(got.text, `{"error":`), got.text)
	}
	for _, name := range []string{"validate", "validate_0_4", "compile_0_4", "merge_0_4", "check_manifest", "parse_manifest", "capture", "evaluate", "resume", "cancel", "describe", "version", "Identity"} {
		refused(404, s.operate(name, "{}"))
	}
	refused(413, s.operate("identity", "123"))
	refused(403, s.operate("identity", "1", "Origin: null"))
}
