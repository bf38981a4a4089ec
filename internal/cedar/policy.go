// Package cedar compiles Cedar policies and turns their answers into verdicts.
package cedar

import (
	"cmp"
	"context"
	"iter"

	cedargo "github.com/cedar-policy/cedar-go"
	"github.com/cedar-policy/cedar-go/types"
	"github.com/cedar-policy/cedar-go/x/exp/schema/resolved"

	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

// Policy is a compiled policy set. It is immutable and safe for concurrent use.
type Policy struct {
	rules    []*rule // in source order
	byID     map[cedargo.PolicyID]*rule
	entities types.EntityMap
	schema   *resolved.Schema // nil without schema_path
	query    query
	dialect  Dialect
}

// rule is one permit or forbid statement.
type rule struct {
	*cedargo.Policy
	id       cedargo.PolicyID
	name     string // its @id, or else id
	position wire.Position
	advice   *advice
}

func newRule(id cedargo.PolicyID, statement *cedargo.Policy) *rule {
	at, annotations := statement.Position(), statement.Annotations()
	r := &rule{
		Policy: statement, id: id, name: cmp.Or(string(annotations["id"]), string(id)),
		position: wire.Position{File: at.Filename, Line: at.Line, Column: at.Column},
	}
	if text, advised := annotations["advice"]; advised {
		r.advice = parseAdvice(string(text))
	}
	return r
}

// Evaluate returns the verdict for one input. Its error is a *wire.Error that
// quotes no snapshot value.
func (p *Policy) Evaluate(ctx context.Context, input *wire.PolicyInput) (value.Value, error) {
	request, err := p.request(ctx, input)
	if err != nil {
		return value.Value{}, err
	}
	decision, diagnostic := cedargo.Authorize(untilDone{ctx, p.rules}, p.entities, request)
	if ctx.Err() != nil {
		return value.Value{}, interrupted(ctx)
	}
	// Cedar skips a statement that fails, so a broken forbid would end in allow.
	if len(diagnostic.Errors) > 0 {
		return value.Value{}, p.evaluationError(diagnostic.Errors)
	}
	matched := make([]*rule, len(diagnostic.Reasons))
	for i, reason := range diagnostic.Reasons {
		matched[i] = p.byID[reason.PolicyID]
	}
	switch {
	case decision == cedargo.Allow && p.dialect.API04:
		return advisedVerdict04(matched)
	case decision == cedargo.Allow:
		return advisedVerdict(matched)
	case len(matched) == 0:
		return deny("no_matching_policy"), nil
	}
	return deny(matched[0].name), nil
}

func deny(reason string) value.Value {
	return value.Object(map[string]value.Value{"decision": value.String(string(wire.Deny)), "reason": value.String(reason)})
}

// untilDone feeds Authorize in source order, which its reasons then keep, and
// stops at the deadline, which Authorize does not watch.
type untilDone struct {
	ctx   context.Context
	rules []*rule
}

func (u untilDone) All() iter.Seq2[cedargo.PolicyID, *cedargo.Policy] {
	return func(yield func(cedargo.PolicyID, *cedargo.Policy) bool) {
		for _, r := range u.rules {
			if u.ctx.Err() != nil || !yield(r.id, r.Policy) {
				return
			}
		}
	}
}
