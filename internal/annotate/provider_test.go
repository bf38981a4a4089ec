package annotate_test

import (
	"crypto/hmac"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/libacs/libacs/internal/annotate"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

const (
	llm        = `"type":"llm","prompt":"JSON",`
	classifier = `"type":"classifier","api_key_env":"TEST_KEY",`
	messages   = `"messages":[{"role":"system","content":"JSON"},{"role":"user","content":"hi"}]`
	jsonMode   = messages + `,"response_format":{"type":"json_object"}`
	answer     = `"{\"label\":\"ok\"}"`
	labelledOK = `{"label":"ok","raw":` + answer + `}`
	structured = `"outputConfig":{"textFormat":{"type":"json_schema","structure":{"jsonSchema":{"name":"annotation","schema":
		"{\"additionalProperties\":false,\"properties\":{\"label\":{\"type\":\"string\"}},\"required\":[\"label\"],\"type\":\"object\"}"}}}}`
	bedrockReply = `{"stopReason":"end_turn","output":{"message":{"content":[{"reasoningContent":{}},{"text":` + answer + `}]}}}`
)

func TestProviderRequests(t *testing.T) {
	chat := chatReply(`{"label":"ok"}`)
	for _, tc := range []struct{ name, config, uri, header, body, reply, want string }{
		{
			"endpoint", `"type":"endpoint","endpoint":"@/a?b=1","api_key_env":"TEST_KEY","aws_session_token":"x","from":"$.a","locale":"fr"`,
			"/a?b=1", "Authorization: Bearer s3cret", `{"input":"hi","fields":{"locale":"fr"}}`, `{"n":1}`, `{"n":1}`,
		},
		{
			"endpoint with headers", `"type":"endpoint","url":"@","headers":{"X-Team":"blue"}`,
			"/", "X-Team: blue", `{"input":"hi","fields":{}}`, `{}`, `{}`,
		},
		{
			"generic classifier", classifier + `"url":"@/c","input_field":"text","response_field":"out","api_key_header":"X-Key"`,
			"/c", "X-Key: s3cret", `{"text":"hi"}`, `{"out":[1]}`, `[1]`,
		},
		{
			"content safety", classifier + `"provider":"AACS","endpoint":"@/","provider_config":{"categories":["Hate"]}`,
			"/contentsafety/text:analyze?api-version=2024-09-01", "Ocp-Apim-Subscription-Key: s3cret",
			`{"text":"hi","categories":["Hate"],"outputType":"FourSeverityLevels"}`, `{"categoriesAnalysis":[{"category":"Hate","severity":6}]}`,
			`{"verdict":"block","flagged":true,"score":1,"threshold":0.5,"label":"Hate","reason":null,"category_scores":{"Hate":1}}`,
		},
		{
			"content safety, eight levels", classifier + `"provider":"aacs","endpoint":"@","api_version":"V","category_thresholds":{"Hate":1},
			"provider_config":{"categories":["Sexual","Hate"],"outputType":"EightSeverityLevels"}`,
			"/contentsafety/text:analyze?api-version=V", "Authorization: ", `{"text":"hi","categories":["Hate","Sexual"],"outputType":"EightSeverityLevels"}`,
			`{"blocklistsMatch":[],"categoriesAnalysis":[{"category":"Hate","severity":0},{"category":"Sexual","severity":7}]}`,
			`{"verdict":"allow","flagged":false,"score":0,"threshold":0.5,"label":null,"reason":null,"category_scores":{"Hate":0,"Sexual":1}}`,
		},
		{
			"content safety, halted by a blocklist", classifier + `"provider":"aacs","endpoint":"@","category_thresholds":{"Hate":1},
			"provider_config":{"blocklistNames":["a","b"],"haltOnBlocklistHit":true}`,
			"/contentsafety/text:analyze?api-version=2024-09-01", "Authorization: ",
			`{"text":"hi","categories":["Hate"],"outputType":"FourSeverityLevels","blocklistNames":["a","b"],"haltOnBlocklistHit":true}`,
			`{"blocklistsMatch":[{"blocklistName":"b","blocklistItemText":"hi"},{"blocklistName":"b","blocklistItemText":"h"}],"categoriesAnalysis":[]}`,
			`{"verdict":"block","flagged":true,"score":1,"threshold":0.5,"label":"Blocklist","reason":"Blocklist b","category_scores":{}}`,
		},
		{
			"moderation by auto", classifier + `"provider":"auto","endpoint":"@/v1/moderations","headers":{"Authorization":"Mine"}`,
			"/v1/moderations", "Authorization: Mine",
			`{"input":"hi","model":"omni-moderation-latest"}`, `{"results":[{"flagged":true,"category_scores":{"hate":0.2,"violence":0.2}}]}`,
			`{"verdict":"block","flagged":true,"score":0.2,"threshold":0.5,"label":"hate","reason":null,"category_scores":{"hate":0.2,"violence":0.2}}`,
		},
		{
			"moderation by category", classifier + `"provider":"openai_moderation","url":"@","category_thresholds":{"a":0.1,"b":0.9}`,
			"/", "Authorization: Bearer s3cret",
			`{"input":"hi","model":"omni-moderation-latest"}`, `{"results":[{"flagged":false,"category_scores":{"a":0.1,"b":0.8,"c":1}}]}`,
			`{"verdict":"block","flagged":true,"score":0.8,"threshold":0.9,"label":"b","reason":"a 0.100 >= 0.100","category_scores":{"a":0.1,"b":0.8,"c":1}}`,
		},
		{
			"lakera", classifier + `"provider":"auto","endpoint":"@/v2/guard","provider_config":{"provider":"lakera","project_id":"p","metadata":{"a":"b"},"breakdown":true}`,
			"/v2/guard", "Authorization: Bearer s3cret", `{"messages":[{"role":"user","content":"hi"}],"breakdown":true,"project_id":"p","metadata":{"a":"b"}}`,
			`{"flagged":true,"breakdown":[{"detector_type":"x","detected":true},{"detector_type":"x","detected":false},{"detector_type":"pii","detected":false}]}`,
			`{"verdict":"block","flagged":true,"score":1,"threshold":0.5,"label":"x","reason":"x","category_scores":{"x":1,"pii":0}}`,
		},
		{
			"llama guard", classifier + `"provider":"llama_guard","base_url":"@/v1"`,
			"/v1/chat/completions", "Authorization: Bearer s3cret",
			`{"model":"meta-llama/Llama-Guard-3-8B","temperature":0,"messages":[{"role":"user","content":"hi"}]}`, chatReply("\n\nUnsafe\r\nS9, S1"),
			`{"verdict":"block","flagged":true,"score":1,"threshold":0.5,"label":"S9","reason":"S9,S1","category_scores":{"S1":1,"S9":1}}`,
		},
		{
			"llama guard, local and safe", `"type":"classifier","provider":"llama_guard","url":"@","provider_config":{"model":"m","temperature":null,"max_tokens":20}`,
			"/", "Authorization: ", `{"model":"m","max_tokens":20,"messages":[{"role":"user","content":"hi"}]}`, chatReply("safe"),
			`{"verdict":"allow","flagged":false,"score":0,"threshold":0.5,"label":"safe","reason":null,"category_scores":{}}`,
		},
		{
			"openai", llm + `"model":"m","endpoint":"@/x","headers":{"Authorization":"loses"},"provider_config":{"seed":1}`,
			"/x", "Authorization: Bearer s3cret-openai", `{"model":"m","seed":1,` + jsonMode + `}`, chat, labelledOK,
		},
		{
			"compatible", llm + `"provider":"openai-compatible","model":"m","base_url":"@/v1/","provider_config":{"response_format":null}`,
			"/v1/chat/completions", "Authorization: ", `{"model":"m",` + messages + `}`, chatReply("```json\n{\"label\":\"ok\"}\n```"), labelledOK,
		},
		{
			"azure, dated", llm + `"provider":"azure_openai","endpoint":"@","deployment":"d/?","api_version":"2024-10-21"`,
			"/openai/deployments/d%2F%3F/chat/completions?api-version=2024-10-21", "Api-Key: s3cret-azure", `{` + jsonMode + `}`, chat, labelledOK,
		},
		{
			"azure, v1", llm + `"provider":"azure_openai","endpoint":"@","deployment":"d"`,
			"/openai/v1/chat/completions", "Api-Key: s3cret-azure", `{"model":"d",` + jsonMode + `}`, chat, labelledOK,
		},
		{
			"gemini", llm + `"provider":"gemini","base_url":"@","model":"models/m"`,
			"/v1beta/models/m:generateContent", "X-Goog-Api-Key: s3cret-gemini",
			`{"systemInstruction":{"parts":[{"text":"JSON"}]},"contents":[{"role":"user","parts":[{"text":"hi"}]}],"generationConfig":{"responseMimeType":"application/json"}}`,
			`{"candidates":[{"finishReason":"STOP","content":{"parts":[{"thought":true,"text":"hm"},{"text":` + answer + `}]}}]}`, labelledOK,
		},
		{
			"ollama", llm + `"provider":"ollama","base_url":"@"`, "/api/chat", "Authorization: ",
			`{"model":"llama3.1","format":"json","stream":false,"truncate":false,"shift":false,` + messages + `}`,
			`{"done_reason":"stop","message":{"content":` + answer + `}}`, labelledOK,
		},
		{
			"anthropic", llm + `"provider":"anthropic","base_url":"@","model":"m"`,
			"/v1/messages", "X-Api-Key: s3cret-anthropic\nAnthropic-Version: 2023-06-01",
			`{"model":"m","max_tokens":4096,"system":"JSON","messages":[{"role":"user","content":"hi"}],"output_config":{"format":{"type":"json_schema",
			"schema":{"type":"object","properties":{"label":{"type":"string"}},"required":["label"],"additionalProperties":false}}}}`,
			`{"stop_reason":"end_turn","content":[{"type":"thinking","thinking":"hm"},{"type":"text","text":` + answer + `}]}`, labelledOK,
		},
		{
			"bedrock", llm + `"provider":"bedrock","base_url":"@","model":"m-v1:0"`,
			"/model/m-v1%3A0/converse", "X-Amz-Security-Token: s3cret-token",
			`{"system":[{"text":"JSON"}],"messages":[{"role":"user","content":[{"text":"hi"}]}],` + structured + `}`, bedrockReply, labelledOK,
		},
		{
			"bedrock with an API key and no schema", llm + `"provider":"bedrock","endpoint":"@/x","api_key_env":"TEST_KEY","provider_config":{"outputConfig":null}`,
			"/x", "Authorization: Bearer s3cret\nX-Amz-Security-Token: ",
			`{"system":[{"text":"JSON"}],"messages":[{"role":"user","content":[{"text":"hi"}]}]}`, bedrockReply, labelledOK,
		},
		{
			"bedrock with its own key", llm + `"provider":"bedrock","endpoint":"@/x","aws_access_key_id":"a","aws_secret_access_key":"b"`,
			"/x", "X-Amz-Security-Token: ",
			`{"system":[{"text":"JSON"}],"messages":[{"role":"user","content":[{"text":"hi"}]}],` + structured + `}`, bedrockReply, labelledOK,
		},
	} {
		t.Run(tc.name, func(t *testing.T) {
			s := replying(t, tc.reply)
			got, err := s.annotate(t, tc.config, "hi")
			require.NoError(t, err)
			require.JSONEq(t, tc.want, got.JSON())
			require.Len(t, s.seen(), 1)
			request := s.seen()[0]
			require.Equal(t, "POST "+tc.uri, request.Method+" "+request.RequestURI)
			require.JSONEq(t, tc.body, request.body)
			require.NotContains(t, request.Header, "Idempotency-Key")
			for line := range strings.SplitSeq(tc.header+"\nContent-Type: application/json\nAccept: application/json", "\n") {
				name, want, _ := strings.Cut(line, ": ")
				require.Equal(t, want, request.Header.Get(name), name)
			}
		})
	}
}

// unsent keeps a request's URL and opens no connection.
type unsent struct{ url string }

func (u *unsent) RoundTrip(r *http.Request) (*http.Response, error) {
	u.url = r.URL.String()
	return nil, errors.New("not sent")
}

func TestDefaultURLs(t *testing.T) {
	transport := &unsent{}
	annotate.UseTransport(t, transport)
	for config, want := range map[string]string{
		llm + `"model":"m"`:                           "https://api.openai.com/v1/chat/completions",
		llm + `"model":"m","provider":"anthropic"`:    "https://api.anthropic.com/v1/messages",
		llm + `"model":"m","provider":"gemini"`:       "https://generativelanguage.googleapis.com/v1beta/models/m:generateContent",
		llm + `"model":"a:b/c","provider":"bedrock"`:  "https://bedrock-runtime.eu-west-1.amazonaws.com/model/a%3Ab%2Fc/converse",
		llm + `"provider":"ollama"`:                   "http://localhost:11434/api/chat",
		classifier + `"provider":"openai_moderation"`: "https://api.openai.com/v1/moderations",
		classifier + `"provider":"lakera_guard"`:      "https://api.lakera.ai/v2/guard",
	} {
		_, err := new(server).annotate(t, config, "hi")
		require.Error(t, err)
		require.Equal(t, want, transport.url)
	}
}

func TestBedrockFindsTheDomainOfItsRegion(t *testing.T) {
	transport := &unsent{}
	annotate.UseTransport(t, transport)
	for region, domain := range map[string]string{"us-gov-west-1": "amazonaws.com", "cn-north-1": "amazonaws.com.cn", "eusc-de-east-1": "amazonaws.eu"} {
		_, err := new(server).annotate(t, llm+`"provider":"bedrock","model":"m","aws_region":"`+region+`"`, "hi")
		require.Error(t, err)
		require.Equal(t, "https://bedrock-runtime."+region+"."+domain+"/model/m/converse", transport.url)
	}
}

func TestOnlyAFinishedAnswerCounts(t *testing.T) {
	for provider, reply := range map[string]string{
		"anthropic": `{"stop_reason":"schema_enforcement_failed","content":[{"text":` + answer + `}]}`,
		"bedrock":   strings.Replace(bedrockReply, "end_turn", "malformed_model_output", 1),
		"gemini":    `{"candidates":[{"finishReason":"MODEL_ARMOR","content":{"parts":[{"text":` + answer + `}]}}]}`,
	} {
		_, err := replying(t, reply).annotate(t, llm+`"base_url":"@","model":"m","provider":"`+provider+`"`, "hi")
		requireFailure(t, err, wire.AnnotationFailed, "did not finish")
	}
}

func TestBlankTextIsSentQuoted(t *testing.T) {
	for text, want := range map[string]string{"": `""`, " \n": `" \n"`, " a ": " a "} {
		s := replying(t, bedrockReply)
		_, err := s.annotate(t, llm+`"provider":"bedrock","base_url":"@","model":"m"`, text)
		require.NoError(t, err)
		require.Equal(t, want, value.MustParse(s.seen()[0].body).Get("messages").Index(0).Get("content").Index(0).Get("text").Str())
	}
}

func TestLakeraFlagsADetectionInDetectMode(t *testing.T) {
	for _, tc := range []struct {
		action         string
		detected, want bool
	}{{"detect", true, true}, {"detect", false, false}, {"enforce", true, false}} {
		s := replying(t, fmt.Sprintf(`{"flagged":false,"action":%q,"breakdown":[{"detector_type":"x","detected":%t}]}`, tc.action, tc.detected))
		got, err := s.annotate(t, classifier+`"provider":"lakera_guard","endpoint":"@"`, "hi")
		require.NoError(t, err)
		require.Equal(t, tc.want, got.Get("flagged").IsTrue(), tc)
	}
}

// The signature is recomputed from what arrived, by the steps that AWS documents.
func TestBedrockSignsThePathEncodedTwice(t *testing.T) {
	s := replying(t, bedrockReply)
	_, err := s.annotate(t, llm+`"provider":"bedrock","base_url":"@","model":"arn:aws/m:0"`, "hi")
	require.NoError(t, err)
	r := s.seen()[0]
	match := regexp.MustCompile(`^AWS4-HMAC-SHA256 Credential=AKID/(\d{8}/eu-west-1/bedrock/aws4_request), SignedHeaders=(\S+), Signature=(\w+)$`).
		FindStringSubmatch(r.Header.Get("Authorization"))
	require.NotNil(t, match, r.Header.Get("Authorization"))
	scope, signed, signature := match[1], match[2], match[3]
	require.Subset(t, strings.Split(signed, ";"), []string{"host", "x-amz-date", "x-amz-security-token"})

	r.Header.Set("Host", r.Host)
	canonical := "POST\n/model/arn%253Aaws%252Fm%253A0/converse\n\n"
	for name := range strings.SplitSeq(signed, ";") {
		canonical += name + ":" + r.Header.Get(name) + "\n"
	}
	canonical += fmt.Sprintf("\n%s\n%x", signed, sha256.Sum256([]byte(r.body)))
	toSign := fmt.Sprintf("AWS4-HMAC-SHA256\n%s\n%s\n%x", r.Header.Get("X-Amz-Date"), scope, sha256.Sum256([]byte(canonical)))
	key := []byte("AWS4s3cret-aws")
	for _, part := range append(strings.Split(scope, "/"), toSign) {
		mac := hmac.New(sha256.New, key)
		mac.Write([]byte(part))
		key = mac.Sum(nil)
	}
	require.Equal(t, fmt.Sprintf("%x", key), signature)
}

func TestUnusableReplies(t *testing.T) {
	const (
		moderation = classifier + `"provider":"openai_moderation","url":"@"`
		safety     = classifier + `"provider":"aacs","url":"@"`
		lakera     = classifier + `"provider":"lakera_guard","url":"@"`
		model      = llm + `"model":"m","endpoint":"@"`
	)
	for _, tc := range []struct{ config, reply, want string }{
		{`"type":"endpoint","url":"@"`, `[]`, "not object"},
		{`"type":"endpoint","url":"@"`, `s3cret`, "not JSON"},
		{`"type":"endpoint","url":"@"`, `{"s3cret":1,"s3cret":2}`, "unique keys"},
		{`"type":"endpoint","url":"@"`, `{}` + strings.Repeat(" ", 1<<20), "over 1048576 bytes"},
		{classifier + `"url":"@","response_field":"out"`, `{}`, "response_field out"},
		{moderation, `{"results":[{"flagged":false,"category_scores":{}}]}`, "category_scores"},
		{moderation, `{"results":[{"category_scores":{"hate":0}}]}`, "flagged"},
		{moderation, `{"results":[{"flagged":false,"category_scores":{"hate":"1"}}]}`, "from 0 to 1"},
		{moderation + `,"category_thresholds":{"hat":0.5}`, `{"results":[{"flagged":false,"category_scores":{"hate":1}}]}`, `"hat"; did you mean "hate"?`},
		{safety, `{"categoriesAnalysis":[{"category":"Hate","severity":0}]}`, `"SelfHarm"`},
		{safety, `{"categoriesAnalysis":[{"category":"Hate","severity":3}]}`, "severity"},
		{safety, `{"blocklistsMatch":{"blocklistName":"a"}}`, "blocklistsMatch"},
		{safety + `,"provider_config":{"haltOnBlocklistHit":true}`, `{"blocklistsMatch":[],"categoriesAnalysis":[]}`, `"Hate"`},
		{shields + `"provider_config":{"role":"user"}`, `{"documentsAnalysis":[{"attackDetected":false}]}`, "attackDetected"},
		{shields + `"provider_config":{"role":"tool"}`, `{"userPromptAnalysis":{"attackDetected":false},"documentsAnalysis":[]}`, "attackDetected"},
		{lakera, `{"results":[{"flagged":true}]}`, "flagged"},
		{lakera, `{"flagged":false,"breakdown":[{"detector_type":"pii"}]}`, "detected"},
		{lakera + `,"category_thresholds":{"pii":1}`, `{"flagged":false}`, `"pii"`},
		{classifier + `"provider":"llama_guard","url":"@"`, chatReply("safe, s3cret"), `"safe" or "unsafe"`},
		{model, `{}`, "choices[0].message.content"},
		{model, chatReply(`s3cret {"label":"ok"}`), "not JSON"},
		{model, chatReply(`{"label":"bad","label":"ok"}`), "unique keys"},
		{model, chatReply(`{"label":1}`), `no string at "label"`},
		{model, strings.Replace(chatReply(`{"label":"ok"}`), "stop", "length", 1), "length"},
		{model + `,"provider":"anthropic"`, `{"stop_reason":"refusal","content":[{"text":` + answer + `}]}`, "refusal"},
		{model + `,"provider":"bedrock"`, strings.Replace(bedrockReply, "end_turn", "guardrail_intervened", 1), "guardrail_intervened"},
		{model + `,"provider":"gemini"`, `{"promptFeedback":{"blockReason":"SAFETY"}}`, "blocked the prompt"},
	} {
		t.Run(tc.want, func(t *testing.T) {
			_, err := replying(t, tc.reply).annotate(t, tc.config, "hi")
			requireFailure(t, err, wire.AnnotationFailed, tc.want)
		})
	}
}

func TestPromptAsksForJSON(t *testing.T) {
	s := replying(t, chatReply(`{"risk":"low"}`))
	for i, loaded := range []string{"", "Rate the risk."} {
		annotator, err := annotate.New(s.declare(`"type":"llm","model":"m","endpoint":"@","label_field":"risk","api_key":"k"`), wire.Input, loaded)
		require.NoError(t, err)
		got, err := annotator.Annotate(t.Context(), value.String("hi"), nil)
		require.NoError(t, err)
		require.Equal(t, "low", got.Get("label").Str())
		prompt := value.MustParse(s.seen()[i].body).Get("messages").Index(0).Get("content").Str()
		require.Regexp(t, `(?s)^`+loaded+`.*JSON.*"risk"`, prompt)
	}
}

func TestLongTextIsJudgedInOverlappingPieces(t *testing.T) {
	const config = classifier + `"provider":"aacs","url":"@","category_thresholds":{"Hate":0.5}`
	passage := "<" + strings.Repeat("x", 498) + ">"
	for _, before := range []int{0, 9_500, 9_501, 9_999, 19_001, 30_000} {
		s := serve(t, func(w http.ResponseWriter, r received, _ int) {
			text, severity := value.MustParse(r.body).Get("text").Str(), 0
			if len([]rune(text)) > 10_000 {
				w.WriteHeader(http.StatusBadRequest)
			} else if strings.Contains(text, passage) {
				severity = 4
			}
			fmt.Fprintf(w, `{"categoriesAnalysis":[{"category":"Hate","severity":%d}]}`, severity)
		})
		got, err := s.annotate(t, config, strings.Repeat("😀", before)+passage+strings.Repeat("é", 30_000-before))
		require.NoError(t, err)
		require.True(t, got.Get("flagged").IsTrue(), before)
		require.Len(t, s.seen(), 4)
	}

	s := replying(t, `{}`)
	_, err := s.annotate(t, config, strings.Repeat("x", 950_501))
	requireFailure(t, err, wire.AnnotationFailed, "over 100 pieces")
	require.Empty(t, s.seen())
}
