package annotate

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/libacs/libacs/wire/value"
)

// newEndpoint posts the text with the declaration's own fields.
func newEndpoint(c *config) judge {
	c.refuseTypos(c.Config, transportKeys)
	target := c.service(c.address(c.required("endpoint", "endpoint", "url")), c.secret("api_key", ""), "")
	own := maps.Collect(c.Config.Members())
	for _, key := range slices.Concat(transportKeys, awsSecretKeys, []string{"type", "from", "input_from"}) {
		delete(own, key)
	}
	fields := value.Object(own)
	return func(ctx context.Context, text string, getenv environment) (value.Value, error) {
		reply, err := target.post(ctx, value.Object(members{"input": value.String(text), "fields": fields}), getenv)
		if err == nil && reply.Kind() != value.KindObject {
			return value.Value{}, failed("the reply is of type %s, not object", reply.Kind())
		}
		return reply, err
	}
}

// newGenericClassifier serves a classifier that names no provider.
func newGenericClassifier(c *config) judge {
	target := c.service(c.address(c.required("url or provider", "url", "endpoint")), c.secret("api_key", ""), "")
	inputField, responseField := cmp.Or(c.text("input_field"), "input"), c.text("response_field")
	return func(ctx context.Context, text string, getenv environment) (value.Value, error) {
		reply, err := target.post(ctx, single(inputField, value.String(text)), getenv)
		if err != nil || responseField == "" {
			return reply, err
		}
		if member := reply.Get(responseField); member.Exists() {
			return member, nil
		}
		return value.Value{}, replyLacks("the response_field " + responseField)
	}
}
