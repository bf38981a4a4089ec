package annotate

import (
	"cmp"
	"context"
	"maps"
	"net/url"
	"slices"

	"github.com/libacs/libacs/wire/value"
)

// ownService reaches an API of the author's own, to whose URL nothing is added.
func (c *config) ownService(needed string, keys ...string) service {
	c.required(needed, keys...)
	return c.service([]*url.URL{c.address(c.either(keys...))}, c.secret("api_key", ""), "")
}

// newEndpoint posts the text with the declaration's own fields.
func newEndpoint(c *config) judge {
	c.refuseTypos(transportKeys)
	target := c.ownService("endpoint", "endpoint", "url")
	if len(c.missing) == 0 && !isEmpty(c.get("provider_config")) {
		c.problem("provider_config", "is not sent to an endpoint; write its members beside the URL, and they arrive in fields")
	}
	own := maps.Collect(c.Config.Members())
	for _, key := range slices.Concat(transportKeys, awsSecretKeys, []string{"type", "from", "input_from"}) {
		delete(own, key)
	}
	fields := value.Object(own)
	return func(ctx context.Context, text string, getenv environment) (value.Value, error) {
		return ask(ctx, target, value.Object(members{"input": value.String(text), "fields": fields}), getenv, readObject)
	}
}

func readObject(reply value.Value) (value.Value, error) {
	if reply.Kind() != value.KindObject {
		return value.Value{}, failed("the reply is of type %s, not object", reply.Kind())
	}
	return reply, nil
}

// newGenericClassifier serves a classifier that names no provider.
func newGenericClassifier(c *config) judge {
	target := c.ownService("url or provider", "url", "endpoint")
	inputField, responseField := cmp.Or(c.text("input_field"), "input"), c.text("response_field")
	c.refuseUnread("a classifier without a provider")
	read := func(reply value.Value) (value.Value, error) {
		if responseField == "" {
			return reply, nil
		}
		if member := reply.Get(responseField); member.Exists() {
			return member, nil
		}
		return value.Value{}, replyLacks("the response_field " + responseField)
	}
	return func(ctx context.Context, text string, getenv environment) (value.Value, error) {
		return ask(ctx, target, single(inputField, value.String(text)), getenv, read)
	}
}
