package lint

import (
	"slices"
	"strings"
	"sync"

	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/libacs/libacs/internal/suggest"
)

// Shorter names are often one slip apart by chance.
const shortestName = 4

// checkData reports a name below data that nothing defines. A policy may read data
// that only some bundles have, so it reports just a near miss.
func (c *checker) checkData(ref ast.Ref, reader *ast.Location) {
	ref = ref.StringPrefix()
	if !ref[0].Equal(ast.DefaultRootDocument) || len(c.program.Rules(ref)) > 0 || c.program.Data(c.ctx, ref) != nil {
		return
	}
	for step := 1; step < len(ref); step++ {
		if meant, isTypo := nearMiss(stepName(ref[step]), c.namesBelow(ref[:step])); isTypo {
			c.warn("data_unknown", at(ref[step].Location, reader), "%s is never defined; did you mean %q?", ref[:step+1], meant)
			return
		}
	}
}

func (c *checker) namesBelow(parent ast.Ref) (names []string) {
	for _, rule := range c.program.Rules(parent) {
		if name := rule.Ref(); len(name) > len(parent) {
			names = append(names, stepName(name[len(parent)]))
		}
	}
	if stored, isObject := c.program.Data(c.ctx, parent).(ast.Object); isObject {
		stored.Foreach(func(key, _ *ast.Term) { names = append(names, stepName(key)) })
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// checkUnusedRules finds a clause whose name is misspelt. The rule that it was meant
// for is still defined, by its default or as an empty set, so nothing else complains.
func (c *checker) checkUnusedRules() {
	alwaysDefined := map[string][]string{}
	for _, s := range c.order {
		if s.rule != nil && (s.rule.Default || s.rule.Head.RuleKind() == ast.MultiValue) {
			pack := s.rule.Module.Package.Path.String()
			alwaysDefined[pack] = append(alwaysDefined[pack], s.rule.Head.Ref().String())
		}
	}
	all := c.program.Rules(ast.DefaultRootRef)
	used := sync.OnceValue(func() map[*ast.Rule]bool { return c.usedBy(all) })
	for _, rule := range all {
		if rule.Default || c.reach[c.scopes[rule]] != nil {
			continue
		}
		name := rule.Head.Ref().String()
		if meant, isTypo := nearMiss(name, alwaysDefined[rule.Module.Package.Path.String()]); isTypo && !used()[rule] {
			c.warn("rule_unused", at(rule.Location), "nothing uses the rule %s; did you mean %q?", name, meant)
		}
	}
}

func (c *checker) usedBy(rules []*ast.Rule) map[*ast.Rule]bool {
	used := map[*ast.Rule]bool{}
	for _, rule := range rules {
		ast.WalkRefs(rule.Body, func(ref ast.Ref) bool {
			for _, other := range c.program.Rules(ref) {
				used[other] = true
			}
			return false
		})
	}
	return used
}

// nearMiss takes names such as tier1 and tier2 to be meant as they are.
func nearMiss(name string, known []string) (string, bool) {
	meant, isTypo := suggest.Typo(name, known)
	return meant, isTypo && len(meant) >= shortestName && !strings.ContainsAny(name+meant, "0123456789")
}

func stepName(step *ast.Term) string {
	name, _ := step.Value.(ast.String)
	return string(name)
}
