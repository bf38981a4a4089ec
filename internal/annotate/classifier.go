package annotate

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/libacs/libacs/internal/suggest"
	"github.com/libacs/libacs/wire/value"
)

var classifierKeys = []string{"provider", "base_url", "input_field", "response_field", "threshold", "category_thresholds"}

// classifier is one provider's moderation API.
type classifier struct {
	service
	pieces pieceLimit
	// categories score 0 for empty text, which makes no call.
	categories []string
	request    func(text value.Value) value.Value
	read       func(reply value.Value) (finding, error)
	conclude   func(finding) conclusion
}

type classifierProvider struct {
	name     string
	aliases  []string
	urlMarks []string // for provider: auto
	build    func(*config) classifier
}

func (p classifierProvider) isNamed(name string) bool {
	return name == p.name || slices.Contains(p.aliases, name)
}

// classifierProviders is in the order in which auto tries them.
var classifierProviders = []classifierProvider{
	{"aacs", []string{"azure_content_safety", "content_safety", "acs"}, []string{"/contentsafety/", "cognitiveservices"}, newContentSafety},
	{"perspective", []string{"perspective_api"}, []string{"commentanalyzer", "comments:analyze"}, refusePerspective},
	{"lakera_guard", []string{"lakera"}, []string{"lakera"}, newLakera},
	{"openai_moderation", []string{"openai", "moderation", "openai_moderations"}, []string{"/moderations"}, newModeration},
	{"llama_guard", []string{"llamaguard", "llama_guard_3"}, []string{"/chat/completions"}, newLlamaGuard},
}

func refusePerspective(c *config) classifier {
	c.problemAt("provider", "the Perspective API shuts down on 2026-12-31; use aacs, openai_moderation, llama_guard or lakera_guard")
	return classifier{}
}

func providerName(given string) string {
	return strings.ReplaceAll(strings.ToLower(strings.TrimSpace(given)), "-", "_")
}

func (c *config) needsProvider(given string, known []string) {
	c.needs(fmt.Sprintf("a provider that is bundled (%s), not %q%s", strings.Join(known, ", "), given, suggest.Hint(given, known)))
}

func (c *config) classifierProvider(name string) *classifierProvider {
	if name == "auto" {
		name = providerName(c.text("provider_config.provider"))
	}
	address := strings.ToLower(c.text(urlKeys...))
	inAddress := func(mark string) bool { return strings.Contains(address, mark) }
	for _, provider := range classifierProviders {
		if provider.isNamed(name) || name == "" && slices.ContainsFunc(provider.urlMarks, inAddress) {
			return &provider
		}
	}
	if name == "" {
		c.needs("provider_config.provider, since auto does not recognise the URL")
	} else {
		c.needsProvider(name, []string{"aacs", "lakera_guard", "llama_guard", "openai_moderation"})
	}
	return nil
}

// classifierService differs from service in that headers win over the key.
func (c *config) classifierService(addresses []*url.URL, key secret, keyHeader string) service {
	s := c.service(addresses, key, keyHeader)
	sendKey := s.authorize
	s.authorize = func(request *http.Request, payload string, getenv environment) error {
		err := sendKey(request, payload, getenv)
		maps.Copy(request.Header, s.header)
		return err
	}
	return s
}

// hostedKey is needed at the provider's own URL, but not at another.
func (c *config) hostedKey(at location) secret {
	if at.isDefault {
		return c.requiredSecret("api_key", "")
	}
	return c.secret("api_key", "")
}

func newClassifier(c *config) judge {
	c.refuseTypos(transportKeys, classifierKeys)
	name := providerName(c.text("provider"))
	if name == "" {
		return newGenericClassifier(c)
	}
	provider := c.classifierProvider(name)
	if provider == nil {
		return nil
	}
	if other := providerName(c.text("provider_config.provider")); other != "" && !provider.isNamed(other) {
		c.problem("provider_config.provider", "has no effect unless provider is auto")
	}
	built := provider.build(c)
	c.refuseUnreadOptions(provider.name)
	c.refuseUnread("the provider " + provider.name)
	return built.judge
}

func (p classifier) judge(ctx context.Context, text string, getenv environment) (value.Value, error) {
	pieces, err := p.pieces.split(text)
	if err != nil {
		return value.Value{}, err
	}
	whole := finding{scores: map[string]float64{}}
	if text == "" {
		for _, name := range p.categories {
			whole.scores[name] = 0
		}
	}
	for _, piece := range pieces {
		if strings.TrimSpace(piece) == "" {
			// A provider may refuse it as empty. Cutting it leaves room for the quotation marks.
			piece = fmt.Sprintf(`"%.*s"`, pieceOverlap, piece)
		}
		found, err := ask(ctx, p.service, p.request(value.String(piece)), getenv, p.read)
		if err != nil {
			return value.Value{}, err
		}
		whole.add(found)
	}
	return p.conclude(whole).annotation(whole.scores), nil
}
