package annotate_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/libacs/libacs/internal/annotate"
	"github.com/libacs/libacs/wire"
)

// loopback gives a URL to declarations that are loaded and never called.
var loopback = &server{url: "http://127.0.0.1:1"}

func TestASettingWithoutEffectIsRefused(t *testing.T) {
	const (
		generic    = classifier + `"url":"@",`
		safety     = generic + `"provider":"aacs",`
		moderation = generic + `"provider":"openai_moderation",`
		lakera     = generic + `"provider":"lakera_guard",`
		guard      = generic + `"provider":"llama_guard",`
		model      = llm + `"model":"m",`
	)
	for config, want := range map[string]string{
		safety + `"provider_config":{"blocklist_names":["a"]}`: `did you mean "blocklistNames"?`,
		safety + `"provider_config":{"blocklistNames":"a"}`:    "must be of type array",
		safety + `"provider_config":{"outputType":"Two"}`:      "must be FourSeverityLevels or",
		safety + `"provider_config":{"project_id":"p"}`:        `aacs has no provider_config key "project_id"`,
		safety + `"provider_config":{"provider":"lakera"}`:     "unless provider is auto",
		safety + `"blocklistNames":["a"]`:                      `did you mean "provider_config.blocklistNames"?`,
		safety + `"model":"m"`:                                 "model has no effect on the provider aacs",
		lakera + `"provider_config":{"role":"system"}`:         "must be user, assistant or tool",
		shields + `"category_thresholds":{"Hate":1}`:           "category_thresholds has no effect",
		shields + `"provider_config":{"blocklistNames":["a"]}`: `key "blocklistNames"`,
		moderation + `"provider_config":{"categories":["a"]}`:  "it takes model, provider",
		moderation + `"provider_config":{"model.x":1}`:         `key "model.x"`,
		moderation + `"response_field":"a"`:                    "response_field has no effect",
		lakera + `"threshold":0.9`:                             "answers yes or no",
		lakera + `"project_id":"p"`:                            `did you mean "provider_config.project_id"?`,
		lakera + `"provider_config":{"payload":true}`:          "payload has no effect",
		guard + `"threshold":0.9`:                              "answers yes or no",
		guard + `"category_thresholds":{"S1":1}`:               "category_thresholds has no effect",
		guard + `"system_prompt":"a"`:                          "system_prompt has no effect",
		guard + `"provider_config":{"options":{"num_ctx":1}}`:  `key "options"`,
		guard + `"model":"a","provider_config":{"model":"b"}`:  "model has no effect beside provider_config.model",
		generic + `"threshold":0.5`:                            "threshold has no effect on a classifier without a provider",
		generic + `"provider_config":{"a":1}`:                  "provider_config has no effect",
		generic + `"endpoint":"@/other"`:                       "endpoint has no effect beside url",

		`"type":"endpoint","url":"@","provider_config":{"a":1}`: "is not sent to an endpoint",

		model + `"threshold":0.5`:                                                                   "threshold has no effect on the provider openai",
		model + `"deployment":"d"`:                                                                  "deployment has no effect",
		model + `"aws_region":"eu-west-1"`:                                                          "aws_region has no effect",
		model + `"system_prompt":"other"`:                                                           "prompt has no effect beside system_prompt",
		model + `"endpoint":"@/a","base_url":"@/b"`:                                                 "base_url has no effect beside endpoint",
		model + `"provider":"anthropic","api_version":"1"`:                                          "api_version has no effect",
		model + `"provider":"ollama","provider_config":{"num_ctx":1}`:                               `did you mean "provider_config.options.num_ctx"?`,
		model + `"provider":"bedrock","provider_config":{"temperature":0}`:                          `did you mean "provider_config.inferenceConfig.temperature"?`,
		model + `"provider":"bedrock","api_key":"s3cret","aws_access_key_id":"s3cret"`:              "aws_access_key_id has no effect",
		model + `"provider":"bedrock","url":"@/model/other/converse"`:                               "the URL names another",
		model + `"provider":"gemini","url":"@/models/other:generateContent"`:                        "the URL names another",
		llm + `"provider":"azure_openai","deployment":"d","url":"@/deployments/e/chat/completions"`: "the URL names another",
	} {
		t.Run(config, func(t *testing.T) {
			_, err := annotate.New(loopback.declare(config), wire.Input, "")
			requireFailure(t, err, wire.ManifestInvalid, want)
		})
	}
}

func TestWhatLosesNothingStillLoads(t *testing.T) {
	for _, config := range []string{
		`"type":"classifier","model":"for a host annotator","threshold":0.7`,
		`"type":"endpoint","url":"@","model":"m","threshold":0.7,"provider_config":{}`,
		classifier + `"provider":"llama_guard","url":"@","threshold":0.5,"category_thresholds":{},"owner":"me"`,
		classifier + `"provider":"lakera_guard","metadata":{"a":1},"provider_config":{"provider":"lakera","payload":false}`,
		classifier + `"provider":"aacs","url":"@","endpoint":"@","threshold":0.2,"category_thresholds":{"Hate":0.5},"model":null`,
		llm + `"provider":"azure_openai","deployment":"d","model":"m","api_version":"V","url":"@/deployments/d/chat/completions"`,
		llm + `"provider":"bedrock","model":"arn:a/m:0","url":"@/model/arn%3Aa%2Fm%3A0/converse"`,
		llm + `"provider":"gemini","model":"models/m","url":"@/models/m:generateContent"`,
		`"type":"llm","model":"m","system_prompt_file":"p","api_key":"k","api_key_env":"TEST_KEY","timeout_ms":1,"provider_config":{"seed":1}`,
	} {
		_, err := annotate.New(loopback.declare(config), wire.Input, "")
		require.NoError(t, err, config)
	}
}
