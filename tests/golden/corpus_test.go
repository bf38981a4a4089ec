package golden_test

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/libacs/libacs/internal/testfile"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

// goldenCase is one case; README.md gives its members.
type goldenCase struct {
	value.Value
	file string
}

func eachCase(t *testing.T, run func(*testing.T, goldenCase)) {
	files, err := filepath.Glob("*.json")
	require.NoError(t, err)
	require.NotEmpty(t, files)
	for _, file := range files {
		text, err := os.ReadFile(file)
		require.NoError(t, err)
		cases, err := value.Parse(text)
		require.NoError(t, err, file)
		for _, c := range cases.Elements() {
			t.Run(file+"/"+c.Get("name").Str(), func(t *testing.T) { run(t, goldenCase{c, file}) })
		}
	}
}

func (c goldenCase) source(t *testing.T) (source wire.Source) {
	if !c.Get("files").Exists() {
		require.NoError(t, c.Decode(&source))
		return source
	}
	directory := t.TempDir()
	for name, text := range c.Get("files").With("manifest.yaml", c.Get("manifest")).Members() {
		testfile.Write(t, directory, name, text.Str())
	}
	return wire.Source{Path: filepath.Join(directory, "manifest.yaml")}
}

func (c goldenCase) hasAnnotator() bool { return c.Get("annotator_outputs").Exists() }

func (c goldenCase) hasDispatcher() bool {
	return c.Get("policy_output").Exists() || c.file == "vectors.json"
}

// scriptedHost answers as a case says.
type scriptedHost struct {
	goldenCase
	canonicalInput value.Value
}

func scripted(answer value.Value) ([]byte, error) {
	if !answer.IsSet() {
		return nil, errors.New("scripted failure")
	}
	return []byte(answer.Str()), nil
}

func (h *scriptedHost) annotate(name string) ([]byte, error) {
	return scripted(h.Get("annotator_outputs").Get(name))
}

func (h *scriptedHost) dispatch(invocation value.Value) ([]byte, error) {
	if h.Get("policy_output").IsSet() {
		h.canonicalInput = invocation.Get("canonical_input")
	}
	return scripted(h.Get("policy_output"))
}

// loaded checks the outcome of a load, and reports whether there is a runtime.
func (c goldenCase) loaded(t *testing.T, err error) bool {
	reason := c.Get("expect").Get("load_error")
	if !reason.Exists() {
		require.NoError(t, err)
		return true
	}
	var failure *wire.Error
	require.ErrorAs(t, err, &failure)
	assert.Equal(t, reason.Str(), failure.Reason)
	c.checkText(t, err.Error())
	return false
}

func (c goldenCase) checkText(t *testing.T, text string) {
	for _, wanted := range c.Get("expect").Get("mentions").Elements() {
		assert.Contains(t, text, wanted.Str())
	}
	for _, unwanted := range c.Get("expect").Get("omits").Elements() {
		assert.NotContains(t, text, unwanted.Str())
	}
}

func (h *scriptedHost) checkResult(t *testing.T, resultJSON []byte) {
	result, err := value.Parse(resultJSON)
	require.NoError(t, err)
	verdict := result.Get("verdict")
	actual := map[string]value.Value{
		"decision": verdict.Get("decision"), "reason": verdict.Get("reason"), "message": verdict.Get("message"),
		"result_labels":     value.Array(),
		"transform_applied": result.Get("transformed_policy_target_applied"), "transformed": result.Get("transformed_policy_target"),
		"input_identity": result.Get("input_identity"), "enforced_identity": result.Get("enforced_identity"),
		"canonical_input": h.canonicalInput,
	}
	if labels := verdict.Get("result_labels"); labels.Exists() {
		actual["result_labels"] = labels
	}
	for name, expected := range h.Get("expect").Members() {
		if name != "mentions" && name != "omits" {
			require.Contains(t, actual, name)
			assert.Equal(t, expected.JSON(), actual[name].JSON(), "%s of %s", name, resultJSON)
		}
	}
	var diagnostics []wire.Diagnostic
	require.NoError(t, json.Unmarshal([]byte(result.Get("diagnostics").JSON()), &diagnostics))
	h.checkText(t, (&wire.Error{Diagnostics: diagnostics}).Error())
}
