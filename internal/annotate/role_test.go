package annotate_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/libacs/libacs/internal/annotate"
	"github.com/libacs/libacs/internal/jsonpath"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

const shields = classifier + `"provider":"aacs","endpoint":"@/contentsafety/text:shieldPrompt",`

// judgeAt returns the annotation of "hi", and the body that was sent for it.
func (s *server) judgeAt(t *testing.T, point wire.Point, from, config string) (annotation, body value.Value) {
	declared := s.declare(config)
	path, err := jsonpath.Parse(from, false)
	require.NoError(t, err)
	declared.From.Path = path
	annotator, err := annotate.New(declared, point, "")
	require.NoError(t, err)
	annotation, err = annotator.Annotate(t.Context(), value.String("hi"), func(name string) string { return variables[name] })
	require.NoError(t, err)
	return annotation, value.MustParse(s.seen()[0].body)
}

func TestLakeraIsToldWhoWroteTheText(t *testing.T) {
	for _, tc := range []struct {
		point             wire.Point
		from, given, want string
	}{
		{wire.AgentStartup, "$policy_target", "", "user"},
		{wire.Input, "$policy_target", "", "user"},
		{wire.PreModelCall, "$policy_target", "", "user"},
		{wire.PostModelCall, "$policy_target", "", "assistant"},
		{wire.PreToolCall, "$policy_target", "", "assistant"},
		{wire.PostToolCall, "$policy_target", "", "tool"},
		{wire.Output, "$policy_target.input", "", "assistant"},
		{wire.Output, "$.input.text", "", "user"},
		{wire.PostModelCall, "$snap.model_request", "", "user"},
		{wire.PostToolCall, "$.tool_result", "user", "user"},
	} {
		config := classifier + `"provider":"lakera_guard","url":"@","provider_config":{"role":"` + tc.given + `"}`
		_, body := replying(t, anyReply).judgeAt(t, tc.point, tc.from, config)
		require.JSONEq(t, `[{"role":"`+tc.want+`","content":"hi"}]`, body.Get("messages").JSON(), tc)
	}
}

func TestLlamaGuardJudgesAnAnswerAsTheSecondTurn(t *testing.T) {
	for point, want := range map[wire.Point]string{
		wire.Output:       `[{"role":"user","content":"..."},{"role":"assistant","content":"hi"}]`,
		wire.PostToolCall: `[{"role":"user","content":"hi"}]`,
	} {
		_, body := replying(t, chatReply("safe")).judgeAt(t, point, "$policy_target", classifier+`"provider":"llama_guard","url":"@"`)
		require.JSONEq(t, want, body.Get("messages").JSON())
	}
}

func TestPromptShields(t *testing.T) {
	for _, tc := range []struct {
		point                 wire.Point
		body, reply, category string
	}{
		{wire.Input, `{"userPrompt":"hi","documents":[]}`, `{"userPromptAnalysis":{"attackDetected":%t},"documentsAnalysis":[]}`, "UserPromptAttack"},
		{
			wire.PostToolCall, `{"userPrompt":"","documents":["hi"]}`,
			`{"userPromptAnalysis":{"attackDetected":false},"documentsAnalysis":[{"attackDetected":%t}]}`, "DocumentAttack",
		},
	} {
		for attack, want := range map[bool]string{
			true:  `{"verdict":"block","flagged":true,"score":1,"threshold":0.5,"label":%[1]q,"reason":%[1]q,"category_scores":{%[1]q:1}}`,
			false: `{"verdict":"allow","flagged":false,"score":0,"threshold":0.5,"label":null,"reason":null,"category_scores":{%q:0}}`,
		} {
			s := replying(t, fmt.Sprintf(tc.reply, attack))
			got, body := s.judgeAt(t, tc.point, "$policy_target", shields+`"provider_config":{}`)
			require.Equal(t, []string{"/contentsafety/text:shieldPrompt?api-version=2024-09-01"}, s.uris())
			require.JSONEq(t, tc.body, body.JSON())
			require.JSONEq(t, fmt.Sprintf(want, tc.category), got.JSON())
		}
	}
}
