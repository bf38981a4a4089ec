package annotate_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/libacs/libacs/internal/annotate"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

func TestMistakesAreRefusedAtLoad(t *testing.T) {
	for config, want := range map[string]string{
		`"type":"llm","modell":"m"`:                                         `"modell"; did you mean "model"?`,
		`"type":"endpoint","header":{}`:                                     `did you mean "headers"?`,
		`"type":"classifier","category_threshold":{}`:                       `did you mean "category_thresholds"?`,
		classifier + `"provider":"aacs","provider_config":{"categorie":[]}`: `did you mean "categories"?`,
		classifier + `"provider":"perspective"`:                             "2026-12-31",
		classifier + `"provider":"auto","url":"@/comments:analyze"`:         "2026-12-31",
		classifier + `"provider":"lakera_guard","url":"@/v1/guard"`:         "/v2/guard",
		classifier + `"provider":"aacs","threshold":"0.2"`:                  "threshold must be a number",
		classifier + `"provider":"aacs","category_thresholds":{"Hate":4}`:   "category_thresholds.Hate must be",
		llm + `"timeout_ms":0`:                                              "positive integer",
		llm + `"model":4`:                                                   "model must be of type string",
		llm + `"headers":{"A":"s3cret\r\nB: c"}`:                            "headers.A must be",
		llm + `"api_key_header":"Bearer s3cret"`:                            "name of a header",
		llm + `"provider_config":{"messages":[]}`:                           "would replace the text",
	} {
		t.Run(want, func(t *testing.T) {
			_, err := annotate.New(new(server).declare(config), wire.Input, "")
			requireFailure(t, err, wire.ManifestInvalid, want)
		})
	}
}

func TestWhatIsMissingIsNamedAtTheCall(t *testing.T) {
	annotate.UseTransport(t, &unsent{})
	for config, want := range map[string]string{
		`"type":"classifier","labels":["a"]`:                                               "needs url or provider",
		`"type":"llm"`:                                                                     "needs model",
		`"type":"endpoint"`:                                                                "needs endpoint",
		`"type":"endpoint","url":"queue:s3cret"`:                                           "starts with http://",
		llm + `"provider":"antropic"`:                                                      `did you mean "anthropic"?`,
		llm + `"provider":"compatible","model":"m"`:                                        "needs endpoint",
		llm + `"provider":"gemini"`:                                                        "needs model",
		llm + `"model":"m","api_key_env":"UNSET_KEY"`:                                      "UNSET_KEY is not set",
		llm + `"model":"m","api_key_env":"sk-s3cret"`:                                      "that api_key_env names is not set",
		llm + `"model":"m","api_key":"s3cret\nb"`:                                          "line break",
		llm + `"model":"m","provider":"bedrock","aws_region":"a.example/"`:                 "needs a region",
		llm + `"model":"m","provider":"bedrock","aws_region":"s3-us-west-2"`:               "a region such as",
		`"type":"classifier","provider":"aacs"`:                                            "needs endpoint, and api_key_env",
		`"type":"classifier","provider":"openai_moderation"`:                               "needs api_key_env",
		classifier + `"provider":"aacs","url":"http://127.0.0.1/contentsafety/text:other"`: "text:analyze or text:shieldPrompt",
		classifier + `"provider":"auto"`:                                                   "provider_config.provider",
	} {
		t.Run(want, func(t *testing.T) {
			_, err := new(server).annotate(t, config, "hi")
			requireFailure(t, err, wire.AnnotationFailed, want)
		})
	}
}

func TestRemoteDeclarationReadsNoVariable(t *testing.T) {
	s := replying(t, chatReply(`{"label":"ok"}`))
	for extra, works := range map[string]bool{
		``: true, `,"api_key_env":"TEST_KEY"`: false, `,"provider":"azure_openai"`: false,
		`,"provider":"gemini"`: false, `,"provider":"anthropic"`: false, `,"provider":"bedrock"`: false,
	} {
		declared := s.declare(llm + `"model":"m","endpoint":"@"` + extra)
		declared.MayReadEnv = false
		annotator, err := annotate.New(declared, wire.Input, "")
		require.NoError(t, err)
		require.Empty(t, annotator.EnvNames())
		if _, err = run(t, declared, value.String("hi")); works {
			require.NoError(t, err)
		} else {
			requireFailure(t, err, wire.AnnotationFailed, "reads no environment variable")
		}
	}
	require.Len(t, s.seen(), 1)
	require.Empty(t, s.seen()[0].Header.Get("Authorization"))
}

func TestKeyIsReadAtEachCall(t *testing.T) {
	s := replying(t, `{}`)
	annotator, err := annotate.New(s.declare(endpoint), wire.Input, "")
	require.NoError(t, err)
	for i, key := range []string{"first", "rotated"} {
		_, err = annotator.Annotate(t.Context(), value.Null(), func(string) string { return key })
		require.NoError(t, err)
		require.Equal(t, "Bearer "+key, s.seen()[i].Header.Get("Authorization"))
	}
}
