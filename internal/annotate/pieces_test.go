package annotate_test

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/libacs/libacs/wire/value"
)

func TestLlamaGuardPiecesFitInBytes(t *testing.T) {
	for _, letter := range []string{"a", "é", "த", "😀"} {
		passage := "<" + strings.Repeat(letter, 498) + ">"
		for before := 0; before <= 4_000; before += 250 {
			s := serve(t, func(w http.ResponseWriter, r received, _ int) {
				verdict := "safe"
				if strings.Contains(r.body, passage) {
					verdict = "unsafe"
				}
				_, _ = io.WriteString(w, chatReply(verdict))
			})
			text := strings.Repeat(letter, before) + passage + strings.Repeat(letter, 4_000-before)
			got, err := s.annotate(t, classifier+`"provider":"llama_guard","url":"@"`, text)
			require.NoError(t, err)
			require.True(t, got.Get("flagged").IsTrue(), "%s after %d", letter, before)
			var rebuilt []rune
			for _, request := range s.seen() {
				piece := value.MustParse(request.body).Get("messages").Index(0).Get("content").Str()
				require.LessOrEqual(t, len(piece), 3_500)
				rebuilt = append(rebuilt[:max(len(rebuilt)-500, 0)], []rune(piece)...)
			}
			require.Equal(t, text, string(rebuilt))
		}
	}
}

func TestEmptyTextIsNotSentToAClassifier(t *testing.T) {
	for config, scored := range map[string]string{
		`"aacs"`: "SelfHarm", `"openai_moderation"`: "self-harm/intent",
		`"lakera_guard","category_thresholds":{"pii":1}`: "pii", `"llama_guard"`: "",
	} {
		s := replying(t, `{}`)
		got, err := s.annotate(t, classifier+`"url":"@","provider":`+config, "")
		require.NoError(t, err)
		require.Empty(t, s.seen())
		require.Equal(t, value.Bool(false), got.Get("flagged"))
		if scored != "" {
			require.Equal(t, value.Float(0), got.Get("category_scores").Get(scored))
		}
	}
}

func TestAllButEmptyTextIsJudged(t *testing.T) {
	spaces := strings.Repeat(" ", 9_500)
	for from, want := range map[value.Value][]string{
		value.String(" \n"):                  {"\" \n\""},
		value.String("\u200b"):               {"\u200b"},
		value.Null():                         {"null"},
		value.Array():                        {"[]"},
		value.String(spaces + spaces + "hi"): {`"` + spaces[:500] + `"`, spaces + "hi"},
	} {
		s := replying(t, anyReply)
		_, err := run(t, s.declare(classifier+`"provider":"aacs","url":"@"`), from)
		require.NoError(t, err)
		var sent []string
		for _, request := range s.seen() {
			sent = append(sent, value.MustParse(request.body).Get("text").Str())
		}
		require.Equal(t, want, sent)
	}
}
