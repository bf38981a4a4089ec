package annotate

import (
	"maps"
	"slices"
	"strings"

	"github.com/libacs/libacs/internal/suggest"
	"github.com/libacs/libacs/wire/value"
)

// A setting is honoured or refused. config notes each place that a provider reads,
// so a provider keeps no list of what it supports.

const optionPrefix = "provider_config."

// settingKeys mean something to some annotator. Any other key is the host's data.
var settingKeys = slices.Concat(transportKeys, llmKeys, classifierKeys, awsSecretKeys)

// refuseTypos leaves other unknown keys alone, since they are the host's data.
func (c *config) refuseTypos(known ...[]string) {
	names := slices.Concat(known...)
	for name := range c.Config.Members() {
		if meant, isTypo := suggest.Typo(name, names); isTypo && !c.Config.Get(meant).Exists() {
			c.problemAt(name, "unknown key %q; did you mean %q?", name, meant)
		}
	}
}

// refuseUnread refuses the settings that reader has not read. It passes over a
// declaration that lacks something, which may be meant for a host annotator.
func (c *config) refuseUnread(reader string) {
	for name, member := range c.Config.Members() {
		if len(c.missing) == 0 && slices.Contains(settingKeys, name) && !c.read[name] && !isEmpty(member) {
			c.problemAt(name, "%s has no effect on %s%s", name, reader, suggest.Hint(name, c.namesRead("")))
		}
	}
}

// refuseUnreadOptions does the same for provider_config, which has no host data.
func (c *config) refuseUnreadOptions(provider string) {
	known := c.namesRead(optionPrefix)
	for name, member := range c.typed("provider_config", value.KindObject).Members() {
		if _, isTypo := suggest.Typo(name, known); slices.Contains(known, name) || isEmpty(member) && !isTypo {
			continue
		}
		hint := suggest.Hint(name, known)
		if hint == "" {
			hint = "; it takes " + strings.Join(known, ", ")
		}
		c.problemAt(optionPrefix+name, "%s has no provider_config key %q%s", provider, name, hint)
	}
}

// refuseMisplaced refuses names that are directly under from, but work only under to.
func (c *config) refuseMisplaced(from, to string, names ...string) {
	for _, name := range names {
		if !isEmpty(c.peek(from+name)) && !c.peek(to+name).Exists() {
			c.problemAt(from+name, "%s has no effect here; did you mean %q?", from+name, to+name)
		}
	}
}

// refuseChange lets a setting that cannot be changed repeat its one value.
func (c *config) refuseChange(place string, fixed value.Value, why string) {
	if given := c.get(place); given.IsSet() && given != fixed {
		c.problemAt(place, "%s has no effect, because %s", place, why)
	}
}

// either is text for places that are names of one setting, and so must agree.
func (c *config) either(places ...string) string {
	chosen := c.text(places...)
	winner := slices.IndexFunc(places, func(place string) bool { return c.text(place) == chosen })
	for _, place := range places {
		if text := c.text(place); text != "" && text != chosen {
			c.problemAt(place, "%s has no effect beside %s; give only one", place, places[winner])
		}
	}
	return chosen
}

func (c *config) namesRead(prefix string) (names []string) {
	for _, place := range slices.Sorted(maps.Keys(c.read)) {
		if name, ok := strings.CutPrefix(place, prefix); ok && !strings.Contains(name, ".") {
			names = append(names, name)
		}
	}
	return names
}

func isEmpty(v value.Value) bool {
	return !v.IsSet() || slices.Contains([]string{`""`, "[]", "{}"}, v.JSON())
}
