// Package hook guards coding agents through their hooks.
package hook

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// kind is what an event is about.
type kind int

const (
	// unreadable is an event of which not even the kind is known.
	unreadable kind = iota
	// unjudged is one such as the start of a session.
	unjudged
	prompt
	beforeTool
	afterTool
	// afterFailure has a result that no answer can withhold.
	afterFailure
)

type namedEvent struct {
	name string
	kind kind
}

// agent is a coding agent's protocol, and where it keeps its settings.
type agent struct {
	name, title string
	// events are those that an installed hook gets.
	events []namedEvent
	// tools has the tools that are one of ours.
	tools map[string]tool
	// projectVariable names the folder where the agent was started. Without one, the hook starts there.
	projectVariable string
	// folderVariable moves the user's settings, and hookFile is the file among them that has hooks.
	folderVariable, hookFile string
	// userFiles and projectFiles can turn hooks off, or add one that rewrites a call.
	userFiles, projectFiles []string
	// asks is set if the agent blocks a call when it cannot put our question to a person.
	asks bool
}

var claudeEvents = []namedEvent{{"UserPromptSubmit", prompt}, {"PreToolUse", beforeTool}, {"PostToolUse", afterTool}}

var (
	claude = &agent{
		name: "claude", title: "Claude Code", tools: claudeTools, asks: true, projectVariable: "CLAUDE_PROJECT_DIR",
		events:         append(slices.Clip(claudeEvents), namedEvent{"PostToolUseFailure", afterFailure}, namedEvent{"PreSkillShellCommand", beforeTool}),
		folderVariable: "CLAUDE_CONFIG_DIR", hookFile: "settings.json",
		projectFiles: []string{".claude/settings.json", ".claude/settings.local.json"},
	}
	codex = &agent{
		name: "codex", title: "Codex", tools: codexTools, events: claudeEvents,
		folderVariable: "CODEX_HOME", hookFile: "hooks.json", userFiles: []string{codexSettings},
		projectFiles: []string{".codex/config.toml", ".codex/hooks.json"},
	}
	gemini = &agent{
		name: "gemini", title: "Gemini CLI", tools: geminiTools, projectVariable: "GEMINI_PROJECT_DIR",
		events:         []namedEvent{{"BeforeAgent", prompt}, {"BeforeTool", beforeTool}, {"AfterTool", afterTool}},
		folderVariable: "GEMINI_CLI_HOME", hookFile: "settings.json", userFiles: []string{geminiTrust},
		projectFiles: []string{".gemini/settings.json"},
	}
	copilot = &agent{
		name: "copilot", title: "Copilot CLI", tools: copilotTools, asks: true, projectVariable: "COPILOT_PROJECT_DIR",
		events:         []namedEvent{{"userPromptSubmitted", prompt}, {"preToolUse", beforeTool}, {"postToolUse", afterTool}, {"postToolUseFailure", afterFailure}},
		folderVariable: "COPILOT_HOME", hookFile: "hooks/acs.json", userFiles: []string{"hooks", "settings.json", "config.json"},
		projectFiles: []string{".github/copilot/settings.json", ".github/copilot/settings.local.json", ".claude/settings.json", ".claude/settings.local.json", ".github/hooks"},
	}
	agents = []*agent{claude, codex, gemini, copilot}
)

const agentNames = "claude, codex, gemini or copilot"

func agentNamed(name string) (*agent, error) {
	if at := slices.IndexFunc(agents, func(a *agent) bool { return a.name == name }); at >= 0 {
		return agents[at], nil
	}
	return nil, fmt.Errorf("there is no agent %q; name %s", name, agentNames)
}

// folder is where the agent keeps the user's settings.
func (a *agent) folder(home string) string {
	moved := os.Getenv(a.folderVariable)
	if moved == "" || a == gemini {
		moved = filepath.Join(cmp.Or(moved, home), "."+a.name)
	}
	// Only a working folder that is gone fails this, and then so does all else.
	moved, _ = filepath.Abs(moved)
	return moved
}

func (a *agent) kindOf(event string) kind {
	// Cursor runs the hooks of Claude Code, and spells their names in its own way.
	for _, known := range append(slices.Clip(a.events), namedEvent{"beforeSubmitPrompt", prompt}) {
		if strings.EqualFold(known.name, event) {
			return known.kind
		}
	}
	const others = "sessionstart sessionend stop subagentstart subagentstop afteragent notification precompact postcompact precompress"
	if slices.Contains(strings.Fields(others), strings.ToLower(event)) {
		return unjudged
	}
	return unreadable
}
