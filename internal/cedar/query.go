package cedar

import (
	"github.com/cedar-policy/cedar-go/types"

	"github.com/libacs/libacs/internal/jsonpath"
	"github.com/libacs/libacs/wire/value"
)

// query holds a policy's overrides of the request. Nil keeps the default.
type query struct {
	principal, action, resource *entitySource
	context                     *jsonpath.Path
}

// entitySource names an entity by a fixed id, or by the string at from.
type entitySource struct {
	entityType types.EntityType
	id         string
	from       *jsonpath.Path
}

func (c *compiler) queryProblem(format string, args ...any) {
	c.problem(c.declared.Position, "policies.%s.query"+format, append([]any{c.declared.ID}, args...)...)
}

func (c *compiler) readQuery(overrides value.Value) {
	if overrides.IsSet() && overrides.Kind() != value.KindObject {
		c.queryProblem(" must be an object with principal, action, resource or context")
	}
	q := &c.policy.query
	for name, member := range overrides.Members() {
		switch name {
		case "principal":
			q.principal = c.readEntitySource(name, member)
		case "action":
			q.action = c.readEntitySource(name, member)
		case "resource":
			q.resource = c.readEntitySource(name, member)
		case "context":
			q.context = c.readPath(name, member)
		default:
			c.queryProblem(" has the unknown key %q; it takes principal, action, resource and context", name)
		}
	}
}

func (c *compiler) readEntitySource(role string, given value.Value) *entitySource {
	typeName, id, from := given.Get("type"), given.Get("id"), given.Get("from")
	withID := value.Object(map[string]value.Value{"type": typeName, "id": id})
	withFrom := value.Object(map[string]value.Value{"type": typeName, "from": from})
	entityType, err := types.NewEntityType(typeName.Str())
	source := &entitySource{entityType: entityType, id: id.Str()}
	switch {
	case given == withFrom && from.Exists():
		source.from = c.readPath(role+".from", from)
	case given != withID || id.Kind() != value.KindString:
		c.queryProblem(".%s must be {type, id} or {type, from}, each a string", role)
		return nil
	}
	if err != nil {
		c.queryProblem(".%s.type must be a Cedar type name, such as User or App::User", role)
	}
	return source
}

func (c *compiler) readPath(place string, text value.Value) *jsonpath.Path {
	path, err := jsonpath.Parse(text.Str(), c.policy.dialect.Version04)
	if err != nil {
		c.queryProblem(".%s: %v", place, err)
	}
	return &path
}
