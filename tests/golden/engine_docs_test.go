package golden_test

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/libacs/libacs/core"
	"github.com/libacs/libacs/wire"
)

func TestSamplesOfCedarAndAnnotatorPages(t *testing.T) {
	samples := regexp.MustCompile("(?s)```(\\w+)\n(.*?)```")
	for page, policy := range map[string]string{"cedar": "cedar/policy/payments.cedar", "annotators": "llm-judge/policy/screen.rego"} {
		t.Run(page, func(t *testing.T) {
			text, err := os.ReadFile("../../docs/" + page + ".md")
			require.NoError(t, err)
			policyText, err := os.ReadFile("../../examples/" + policy)
			require.NoError(t, err)
			t.Chdir(filepath.Join("../../examples", policy, "../.."))
			found := samples.FindAllStringSubmatch(string(text), -1)
			require.NotEmpty(t, found)
			for _, sample := range found {
				if language, code := sample[1], sample[2]; language == "yaml" {
					_, err := core.New(t.Context(), wire.Source{Text: code}, core.Options{})
					require.NoError(t, err)
				} else {
					require.Equal(t, string(policyText), code)
				}
			}
		})
	}
}
