package cedar

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/cedar-policy/cedar-go/types"
	"github.com/cedar-policy/cedar-go/x/exp/schema/resolved"

	"github.com/libacs/libacs/internal/jsonpath"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

// request maps a policy input to Cedar's principal, action, resource and context.
func (p *Policy) request(ctx context.Context, input *wire.PolicyInput) (request types.Request, err error) {
	if request.Principal, err = p.principal(input); err != nil {
		return request, err
	}
	if request.Action, err = p.query.action.resolve("action", input, uid("Action", string(input.Point))); err != nil {
		return request, err
	}
	if request.Resource, err = p.query.resource.resolve("resource", input, defaultResource(input)); err != nil {
		return request, err
	}
	shape, err := p.contextShape(request)
	if err != nil {
		return request, err
	}
	members, err := p.contextMembers(input)
	if err != nil {
		return request, err
	}
	from := p.query.context
	c := converter{ctx: ctx, hostKeys: from == nil || from.Root == jsonpath.Snapshot && len(from.Steps) == 0}
	c.isStrict, c.isClosed = p.dialect.API04, p.dialect.API04 && p.schema != nil
	request.Context, err = c.context(members, shape)
	return request, err
}

func uid(entityType types.EntityType, id string) types.EntityUID {
	return types.NewEntityUID(entityType, types.String(id))
}

func (p *Policy) principal(input *wire.PolicyInput) (types.EntityUID, error) {
	if p.query.principal != nil {
		return p.query.principal.resolve("principal", input, types.EntityUID{})
	}
	if id, found := input.Snapshot.Get("agent").Get("id").AsString(); found && p.dialect.API04 {
		return uid("Agent", id), nil
	}
	id, found := input.Snapshot.Get("envelope").Get("agent").Get("id").AsString()
	if !found && p.dialect.API04 {
		return types.EntityUID{}, failed("Cedar needs a principal, and the context has no string at agent.id")
	} else if !found {
		return types.EntityUID{}, failed("Cedar needs a principal, and the snapshot has no string at envelope.agent.id; " +
			"add one, or set query.principal to {type, id} or {type, from}")
	}
	return uid("Agent", id), nil
}

func defaultResource(input *wire.PolicyInput) types.EntityUID {
	if input.Tool.IsSet() {
		return uid("Tool", input.Tool.Get("name").Str())
	}
	return uid("PolicyTarget", cmp.Or(input.TargetKind.Str(), "unspecified"))
}

func (s *entitySource) resolve(role string, input *wire.PolicyInput, fallback types.EntityUID) (types.EntityUID, error) {
	switch {
	case s == nil:
		return fallback, nil
	case s.from == nil:
		return uid(s.entityType, s.id), nil
	}
	id, err := read(role, s.from, input, value.KindString)
	return uid(s.entityType, id.Str()), err
}

func read(role string, path *jsonpath.Path, input *wire.PolicyInput, want value.Kind) (value.Value, error) {
	root := input.Snapshot
	switch path.Root {
	case jsonpath.PolicyInput:
		root = input.Value()
	case jsonpath.PolicyTarget:
		root = input.Target
	case jsonpath.Tool:
		root = input.Tool
	}
	found, failure := path.Read(root)
	if failure != nil {
		return found, failed("query.%s: %s", role, failure.Diagnostics[0].Message)
	}
	if found.Kind() != want {
		return found, failed("query.%s: %s is of type %s, not %s", role, path.Text, found.Kind(), want)
	}
	return found, nil
}

func (p *Policy) contextMembers(input *wire.PolicyInput) (map[string]value.Value, error) {
	var members map[string]value.Value
	if p.query.context == nil {
		members = maps.Collect(input.Snapshot.Members())
		if !p.dialect.API04 {
			delete(members, "envelope")
		} else if members["annotations"].Exists() {
			return nil, failed("the context has the key annotations, which Cedar keeps for the annotators' outputs")
		}
	} else {
		object, err := read("context", p.query.context, input, value.KindObject)
		if err != nil {
			return nil, err
		}
		members = maps.Collect(object.Members())
	}
	// Always replaced, so that a snapshot cannot pose as an annotator.
	members["annotations"] = cmp.Or(input.Annotations, value.Object(nil))
	return members, nil
}

// contextShape checks the request against the schema and returns its context's
// type. cedar-go's own check quotes the context and refuses undeclared keys.
func (p *Policy) contextShape(request types.Request) (resolved.RecordType, error) {
	if p.schema == nil {
		return nil, nil
	}
	action := request.Action.String()
	if source := p.query.action; source != nil && source.from != nil {
		action = "the action at " + source.from.Text
	}
	switch applies := p.schema.Actions[request.Action].AppliesTo; {
	case applies == nil:
		return nil, failed("the schema does not declare %s with an appliesTo", action)
	case !slices.Contains(applies.Principals, request.Principal.Type):
		return nil, failed("the schema does not apply %s to a principal of type %s", action, request.Principal.Type)
	case !slices.Contains(applies.Resources, request.Resource.Type):
		return nil, failed("the schema does not apply %s to a resource of type %s", action, request.Resource.Type)
	default:
		return applies.Context, nil
	}
}
