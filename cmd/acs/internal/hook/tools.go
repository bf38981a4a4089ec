package hook

import (
	"regexp"
	"strings"

	"github.com/libacs/libacs/internal/workspace"
	"github.com/libacs/libacs/wire/value"
)

type object = map[string]value.Value

// tool says how one of an agent's tools is shown to a policy.
type tool struct {
	name string
	// renamed has our name for an argument by the agent's. The others keep theirs.
	renamed map[string]string
}

var (
	shellTool = tool{name: workspace.Shell}

	claudeTools = map[string]tool{
		"Bash": shellTool, "Monitor": shellTool, "Shell": shellTool,
		"Read":         {workspace.Read, map[string]string{"file_path": "path"}},
		"Grep":         {name: workspace.Read},
		"Glob":         {name: workspace.List},
		"Write":        {workspace.Write, map[string]string{"file_path": "path"}},
		"Edit":         {workspace.Patch, map[string]string{"file_path": "path", "old_string": "old_content", "new_string": "content"}},
		"MultiEdit":    {workspace.Patch, map[string]string{"file_path": "path"}},
		"NotebookEdit": {workspace.Patch, map[string]string{"notebook_path": "path", "new_source": "content"}},
		"WebFetch":     {name: workspace.Fetch},
	}
	codexTools = map[string]tool{
		"Bash":        shellTool,
		"view_image":  {name: workspace.Read},
		"apply_patch": {workspace.Patch, map[string]string{"command": "content"}},
	}
	geminiTools = map[string]tool{
		"run_shell_command": shellTool,
		"read_file":         {workspace.Read, map[string]string{"file_path": "path"}},
		"read_many_files":   {workspace.Read, map[string]string{"include": "path"}},
		"grep_search":       {workspace.Read, map[string]string{"dir_path": "path", "include_pattern": "glob"}},
		"glob":              {workspace.List, map[string]string{"dir_path": "path"}},
		"list_directory":    {workspace.List, map[string]string{"dir_path": "path"}},
		"write_file":        {workspace.Write, map[string]string{"file_path": "path"}},
		"replace":           {workspace.Patch, map[string]string{"file_path": "path", "old_string": "old_content", "new_string": "content"}},
		"web_fetch":         {name: workspace.Fetch},
	}
	copilotTools = map[string]tool{
		"bash":        shellTool,
		"write_bash":  {workspace.Shell, map[string]string{"input": "command"}},
		"view":        {name: workspace.Read},
		"grep":        {workspace.Read, map[string]string{"paths": "path"}},
		"rg":          {workspace.Read, map[string]string{"paths": "path"}},
		"glob":        {workspace.List, map[string]string{"paths": "path"}},
		"create":      {workspace.Write, map[string]string{"file_text": "content"}},
		"edit":        {workspace.Patch, map[string]string{"old_str": "old_content", "new_str": "content"}},
		"apply_patch": {name: workspace.Patch},
		"web_fetch":   {name: workspace.Fetch},
	}
	// copilotNames has its own names by those that it gives a hook in Claude Code's settings.
	copilotNames = map[string]string{"Bash": "bash", "Read": "view", "Write": "create", "Edit": "edit", "Grep": "grep", "Glob": "glob", "WebFetch": "web_fetch"}
)

// toolNamed gives a tool that we do not know its own name. The agents spell an MCP tool's name in four
// ways, of which two do not show where the server's name ends, so all separators become one underscore.
func (a *agent) toolNamed(name string) tool {
	if known, isKnown := a.tools[name]; isKnown {
		return known
	}
	if a == copilot && strings.Contains(name, "-") {
		name = "mcp_" + name
	}
	if strings.HasPrefix(name, "mcp_") {
		name = strings.Join(strings.FieldsFunc(name, func(char rune) bool { return strings.ContainsRune("_-. /", char) }), "_")
	}
	return tool{name: name}
}

// shown returns the arguments that a policy sees. It fails if two would get one name.
func (t tool) shown(input value.Value) (args value.Value, ok bool) {
	if input.Kind() == value.KindString && t.name == workspace.Patch {
		return value.Object(object{"content": input}), true
	}
	if input.Kind() != value.KindObject {
		// A tool that we do not know can take anything.
		return input, input.Exists() && !isOurs(t.name)
	}
	members := object{}
	for name, member := range input.Members() {
		if ours, isRenamed := t.renamed[name]; isRenamed {
			name = ours
		}
		if members[name].Exists() {
			return args, false
		}
		members[name] = member
	}
	if t.name == workspace.Fetch {
		members["urls"] = value.Strings(addressesIn(input))
	}
	return value.Object(members), true
}

func isOurs(name string) bool {
	switch name {
	case workspace.Shell, workspace.Read, workspace.List, workspace.Write, workspace.Patch, workspace.Fetch:
		return true
	}
	return false
}

// addressesIn also reads a prompt, since that is all that Gemini's tool has.
func addressesIn(input value.Value) []string {
	if address, isGiven := input.Get("url").AsString(); isGiven {
		return []string{address}
	}
	return append([]string{}, regexp.MustCompile(`[A-Za-z][A-Za-z0-9+.-]*://\S+`).FindAllString(input.Get("prompt").Str(), -1)...)
}

// given turns arguments that a policy has changed back into the agent's. It fails if they would not mean the same.
func (t tool) given(args, original value.Value) (input value.Value, ok bool) {
	if input = args; original.Kind() == value.KindString && t.name == workspace.Patch {
		input = args.Get("content")
	} else if args.Kind() == value.KindObject {
		for theirs, ours := range t.renamed {
			if !original.Get(ours).Exists() {
				input = input.With(theirs, args.Get(ours)).With(ours, value.Value{})
			}
		}
		if t.name == workspace.Fetch {
			input = input.With("urls", original.Get("urls"))
		}
	}
	again, ok := t.shown(input)
	return input, ok && again == args && input.Kind() == original.Kind()
}
