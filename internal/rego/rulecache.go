package rego

import (
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/topdown"
)

// ruleCache holds the values of the rules that one evaluation has run. OPA's own cache makes a
// map for each step of a rule's name, which is a twentieth of a small decision. So the first few
// names go in a list, and OPA's is made only for the rest.
type ruleCache struct {
	first [4]cachedRule
	count int
	// depth counts the `with` expressions under way, each of which starts with an empty cache.
	depth int
	rest  topdown.VirtualCache
}

type cachedRule struct {
	name   [4]*ast.Term
	length int
	value  *ast.Term
	// isUndefined outranks value.
	isUndefined bool
}

func (c *ruleCache) others() topdown.VirtualCache {
	if c.rest == nil {
		c.rest = topdown.NewVirtualCache()
	}
	return c.rest
}

// Push is part of topdown.VirtualCache, as the next four methods are.
func (c *ruleCache) Push() {
	c.depth++
	c.others().Push()
}

func (c *ruleCache) Pop() {
	c.depth--
	c.rest.Pop()
}

func (c *ruleCache) Get(ref ast.Ref) (value *ast.Term, isUndefined bool) {
	switch rule := c.find(ref); {
	case rule != nil && rule.isUndefined:
		return nil, true
	case rule != nil:
		return rule.value, false
	case c.rest == nil:
		return nil, false
	}
	return c.rest.Get(ref)
}

func (c *ruleCache) Put(ref ast.Ref, value *ast.Term) {
	rule := c.find(ref)
	if rule == nil && c.count < len(c.first) && c.fits(ref) {
		rule, c.count = &c.first[c.count], c.count+1
		rule.length = copy(rule.name[:], ref)
	}
	switch {
	case rule == nil:
		c.others().Put(ref, value)
	case value == nil:
		rule.isUndefined = true
	default:
		rule.value = value
	}
}

func (c *ruleCache) Keys() []ast.Ref {
	keys := c.others().Keys()
	for _, rule := range c.first[:c.count] {
		if c.depth == 0 && rule.value != nil {
			keys = append(keys, rule.name[:rule.length])
		}
	}
	return keys
}

// fits leaves a call's arguments to OPA, which has its own idea of when they are the same.
func (c *ruleCache) fits(ref ast.Ref) bool {
	return c.depth == 0 && len(ref) > 0 && len(ref) <= len(c.first[0].name) && ref[0].Equal(ast.DefaultRootDocument) &&
		!slices.ContainsFunc(ref[1:], func(step *ast.Term) bool { return text(step) == "" })
}

func (c *ruleCache) find(ref ast.Ref) *cachedRule {
	for i := 0; i < c.count && c.depth == 0; i++ {
		if rule := &c.first[i]; ref.Equal(ast.Ref(rule.name[:rule.length])) {
			return rule
		}
	}
	return nil
}
