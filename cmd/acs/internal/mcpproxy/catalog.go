package mcpproxy

import (
	"errors"
	"fmt"

	"github.com/libacs/libacs/cmd/acs/internal/proxying"
	"github.com/libacs/libacs/enforce"
	"github.com/libacs/libacs/internal/eval"
	"github.com/libacs/libacs/internal/sealed"
	"github.com/libacs/libacs/internal/suggest"
)

// Runtime is a loaded manifest.
type Runtime interface {
	enforce.Runtime
	Plan(sealed.Key) *eval.Plan
}

// catalog is what the manifest lets the proxy offer. It knows nothing of connections.
type catalog struct{ *eval.Plan }

func catalogOf(runtime Runtime) catalog { return catalog{runtime.Plan(sealed.Key{})} }

func (c catalog) lists(tool string) bool {
	isClosed := c.Manifest.Document.Get("tools").IsSet()
	for _, name := range enforce.KindTool.Points() {
		isClosed = isClosed || c.Points[name] != nil && c.Points[name].ToolNameFrom != nil
	}
	return !isClosed || c.Manifest.Tools[tool].Exists()
}

// Check refuses a manifest that the proxy could not enforce as it is written.
func (c Config) Check(runtime Runtime) error {
	if !proxying.Binds(runtime.Describe(), enforce.KindTool.Points()...) {
		return errors.New("the manifest binds neither pre_tool_call nor post_tool_call, so nothing would be judged")
	}
	tools := catalogOf(runtime)
	for name, entry := range tools.Manifest.Tools {
		if _, isList := entry.Get(pathsKey).AsStrings(); !isList {
			return fmt.Errorf("tools.%s.%s must be a list of the arguments' names", name, pathsKey)
		}
		for key := range entry.Members() {
			if _, isTypo := suggest.Typo(key, []string{pathsKey}); isTypo {
				return fmt.Errorf("tools.%s.%s resolves no path; did you mean %s?", name, key, pathsKey)
			}
		}
	}
	for method, treatment := range map[string]Treatment{methodReadResource: c.Resources, methodGetPrompt: c.Prompts} {
		if treatment == Judge && !tools.lists(method) {
			return fmt.Errorf("to judge %s, add it to the manifest's tools under that name", method)
		}
	}
	return c.CheckPairs(runtime.Describe(), enforce.KindTool)
}
