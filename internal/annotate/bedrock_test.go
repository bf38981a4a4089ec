package annotate_test

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

const converse = `"type":"llm","provider":"bedrock","base_url":"@","model":"m"`

func (s *server) schemas() (schemas []string) {
	for _, request := range s.seen() {
		format := value.MustParse(request.body).Get("outputConfig").Get("textFormat")
		schemas = append(schemas, format.Get("structure").Get("jsonSchema").Get("schema").Str())
	}
	return schemas
}

func TestBedrockModelWithoutStructuredOutput(t *testing.T) {
	refuseSchema := func(w http.ResponseWriter, r received, _ int) {
		if strings.Contains(r.body, "outputConfig") {
			w.WriteHeader(http.StatusBadRequest)
		}
		_, _ = io.WriteString(w, bedrockReply)
	}
	s := serve(t, refuseSchema)
	call := s.load(t, converse)
	require.NoError(t, call())
	require.NoError(t, call())
	require.NotEmpty(t, s.schemas()[0])
	require.Equal(t, []string{"", ""}, s.schemas()[1:])

	// What the author wrote is never left out.
	s = serve(t, refuseSchema)
	requireFailure(t, s.load(t, converse+`,"provider_config":{`+structured+`}`)(), wire.AnnotationFailed, "HTTP 400")
	require.Len(t, s.seen(), 1)
}

func TestBedrockKeepsItsSchemaAfterAnotherRefusal(t *testing.T) {
	s := serve(t, func(w http.ResponseWriter, _ received, n int) {
		if n <= 2 {
			w.WriteHeader(http.StatusBadRequest)
		}
		_, _ = io.WriteString(w, bedrockReply)
	})
	call := s.load(t, converse)
	requireFailure(t, call(), wire.AnnotationFailed, "HTTP 400")
	require.NoError(t, call())
	require.NotEmpty(t, s.schemas()[2])
}
