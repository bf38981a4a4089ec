package cedar

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	cedargo "github.com/cedar-policy/cedar-go"
	"github.com/cedar-policy/cedar-go/types"
	"github.com/cedar-policy/cedar-go/x/exp/ast"
	"github.com/cedar-policy/cedar-go/x/exp/schema"
	"github.com/cedar-policy/cedar-go/x/exp/schema/validate"
	exptypes "github.com/cedar-policy/cedar-go/x/exp/types"
	"github.com/go-json-experiment/json"

	"github.com/libacs/libacs/internal/load"
	"github.com/libacs/libacs/internal/manifest"
	"github.com/libacs/libacs/internal/suggest"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

// Dialect has the ways in which ACS 0.4 differs.
type Dialect struct {
	// Version04 selects its paths, and API04 its SDK's request and advice.
	Version04, API04 bool
}

// Compile parses the sources and checks them against their schema, if there is
// one. Its error is a *wire.Error that lists every problem.
func Compile(sources *load.CedarSources, declared manifest.Policy, dialect Dialect) (*Policy, error) {
	c := compiler{
		policy:   &Policy{byID: map[cedargo.PolicyID]*rule{}, entities: types.EntityMap{}, dialect: dialect},
		declared: declared,
	}
	c.readQuery(declared.Invocation.Get("query"))
	if sources.Schema != nil {
		c.readSchema(sources.Schema)
	}
	for _, file := range sources.Policies {
		c.readStatements(file)
	}
	if sources.Entities != nil {
		c.readEntities(sources.Entities)
	}
	if c.policy.query.action == nil && sources.Schema == nil {
		c.checkActions()
	}
	if len(c.problems) > 0 {
		return nil, &wire.Error{Reason: wire.ManifestInvalid, Diagnostics: c.problems}
	}
	if c.policy.schema != nil {
		// The schema alone says which groups an action is in.
		for uid, action := range c.policy.schema.Actions {
			c.policy.entities[uid] = action.Entity
		}
	}
	return c.policy, nil
}

type compiler struct {
	policy    *Policy
	declared  manifest.Policy
	validator *validate.Validator // nil without a usable schema
	problems  []wire.Diagnostic
}

func (c *compiler) problem(at wire.Position, format string, args ...any) {
	c.problems = append(c.problems, wire.Diagnostic{Message: fmt.Sprintf(format, args...), Position: at})
}

// readJSON returns an absent value for a file that is not JSON.
func (c *compiler) readJSON(file *load.File) value.Value {
	parsed, err := value.Parse([]byte(file.Text))
	if err == nil {
		return parsed
	}
	at := wire.Position{File: file.Name}
	if syntax, ok := errors.AsType[*value.SyntaxError](err); ok {
		at.Line = 1 + strings.Count(file.Text[:min(syntax.Offset, len(file.Text))], "\n")
	}
	c.problem(at, "%v", err)
	return value.Value{}
}

func (c *compiler) readSchema(file *load.File) {
	var parsed schema.Schema
	parse := parsed.UnmarshalCedar
	if strings.HasPrefix(strings.TrimSpace(file.Text), "{") {
		if parse = parsed.UnmarshalJSON; !c.readJSON(file).Exists() {
			return
		}
	} else if !c.withinLimits(*file) {
		return
	}
	err := parse([]byte(file.Text))
	if err != nil {
		c.problems = append(c.problems, syntaxProblem(file.Name, err))
		return
	}
	if c.policy.schema, err = parsed.Resolve(); err != nil {
		c.problem(wire.Position{File: file.Name}, "%v", err)
		return
	}
	c.validator = validate.New(c.policy.schema, validate.WithStrict())
}

func (c *compiler) readStatements(file load.File) {
	if !c.supported(file) || !c.withinLimits(file) {
		return
	}
	statements, err := cedargo.NewPolicyListFromBytes(file.Name, []byte(file.Text))
	if err != nil {
		c.problems = append(c.problems, syntaxProblem(file.Name, err))
	}
	for _, statement := range statements {
		r := newRule(cedargo.PolicyID("policy"+strconv.Itoa(len(c.policy.rules))), statement)
		c.policy.rules, c.policy.byID[r.id] = append(c.policy.rules, r), r
		c.checkRule(r)
	}
}

func (c *compiler) checkRule(r *rule) {
	tree := (*ast.Policy)(r.AST())
	for _, annotation := range tree.Annotations {
		if _, isTypo := suggest.Typo(string(annotation.Key), []string{"advice"}); isTypo {
			c.problem(r.position, "@%s would be ignored; did you mean @advice?", annotation.Key)
		}
	}
	if c.policy.query.context == nil && !c.policy.dialect.API04 && readsEnvelope(tree) {
		c.problem(r.position, `%q reads context.envelope, which the context leaves out; to keep it, give the policy query: {context: $snap}`, r.name)
	}
	if c.validator == nil {
		return
	}
	if err := c.validator.Policy(r.name, tree); err != nil {
		for line := range strings.Lines(err.Error()) {
			c.problem(r.position, "against the schema: %s", strings.TrimSpace(line))
		}
	}
}

// checkActions finds a misspelt point, under which a forbid would never match.
func (c *compiler) checkActions() {
	var points []string
	groups := map[types.EntityUID]bool{}
	for _, point := range wire.Points() {
		points = append(points, string(point))
		for group := range c.policy.entities[uid("Action", string(point))].Parents.All() {
			groups[group] = true
		}
	}
	for _, r := range c.policy.rules {
		for _, action := range scopeEntities(r.AST().Action) {
			_, listed := c.policy.entities[action]
			if meant, isTypo := suggest.Typo(string(action.ID), points); isTypo && action.Type == "Action" && !listed && !groups[action] {
				c.problem(r.position, "%s is never the action; did you mean %s?", action, uid("Action", meant))
			}
		}
	}
}

func scopeEntities(scope ast.IsScopeNode) []types.EntityUID {
	switch scope := scope.(type) {
	case ast.ScopeTypeEq:
		return []types.EntityUID{scope.Entity}
	case ast.ScopeTypeIn:
		return []types.EntityUID{scope.Entity}
	case ast.ScopeTypeIsIn:
		return []types.EntityUID{scope.Entity}
	case ast.ScopeTypeInSet:
		return scope.Entities
	}
	return nil
}

// readsEnvelope finds a statement that, guarded by has, would silently never match.
func readsEnvelope(tree *ast.Policy) (found bool) {
	for _, condition := range tree.Conditions {
		ast.Inspect(ast.NewNode(condition.Body), func(node ast.IsNode) bool {
			if access, ok := node.(ast.NodeTypeAccess); ok && access.Value == "envelope" {
				variable, _ := access.Arg.(ast.NodeTypeVariable)
				found = found || variable.Name == "context"
			}
			return !found
		})
	}
	return found
}

func (c *compiler) readEntities(file *load.File) {
	at := wire.Position{File: file.Name}
	list := c.readJSON(file)
	if !list.Exists() {
		return
	}
	if list.Kind() != value.KindArray {
		c.problem(at, "the entities must be an array of {uid, attrs, parents}, not of type %s", list.Kind())
	}
	for i, element := range list.Elements() {
		entity, err := c.readEntity(element)
		_, repeated := c.policy.entities[entity.UID]
		switch {
		case err != nil:
			c.problem(at, "entity %d, %s: %v", i+1, element.Get("uid").JSON(), err)
		case repeated:
			c.problem(at, "%s is listed twice", entity.UID)
		default:
			c.policy.entities[entity.UID] = entity
		}
	}
}

func (c *compiler) readEntity(element value.Value) (entity types.Entity, err error) {
	for name := range element.Members() {
		// A misspelt parents would take the entity out of the groups that a forbid names.
		if name != "uid" && name != "attrs" && name != "parents" && name != "tags" {
			return entity, fmt.Errorf("unknown key %q; an entity has uid, attrs, parents and tags", name)
		}
	}
	if c.validator != nil {
		err = (*exptypes.Entity)(&entity).UnmarshalJSONWithSchema([]byte(element.JSON()), c.policy.schema)
	} else {
		err = json.Unmarshal([]byte(element.JSON()), &entity)
	}
	return entity, err
}
