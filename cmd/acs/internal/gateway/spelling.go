package gateway

import (
	"cmp"
	"slices"
	"strings"

	"github.com/libacs/libacs/cmd/acs/internal/proxying"
	"github.com/libacs/libacs/wire/value"
)

// These are the members that policies and the gateway go by, and those among them that list more such objects.
var (
	knownLists   = []string{"messages", "input", "system", "tools", "content", "tool_calls", "output"}
	knownMembers = append(strings.Fields("model instructions stream role type text function name arguments id tool_call_id call_id tool_use_id"), knownLists...)
)

// A request has messages, whose parts can be results with parts.
const knownDepth = 4

// checkSpelling refuses what a lenient server, such as one that ignores case, would read in another way than a policy.
func checkSpelling(request value.Value) error {
	switch flag := request.Get("stream"); {
	case isMisspelt(request, knownDepth):
		return badRequest("a member of the request differs only in case from another")
	case flag.IsSet() && flag.Kind() != value.KindBool:
		return badRequest("stream must be true or false")
	}
	return nil
}

// isMisspelt leaves a tool's arguments and schemas alone, since their names are the tool's own.
func isMisspelt(holder value.Value, depth int) bool {
	seen := map[string]bool{}
	isInner := func(inner value.Value) bool { return depth > 0 && isMisspelt(inner, depth-1) }
	for name, member := range holder.Members() {
		folded := proxying.Folded(name)
		if cmp.Or(seen[folded], folded != name && slices.Contains(knownMembers, folded), name == "function" && isInner(member)) {
			return true
		}
		if seen[folded] = true; slices.Contains(knownLists, name) && slices.ContainsFunc(listOf(member), isInner) {
			return true
		}
	}
	return false
}
