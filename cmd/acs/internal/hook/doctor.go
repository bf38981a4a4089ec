package hook

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"mvdan.cc/sh/v3/syntax"

	"github.com/libacs/libacs/cmd/acs/internal/cli"
	"github.com/libacs/libacs/wire/value"
)

func doctorCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "doctor AGENT",
		Short: "Check that the hook is installed, is trusted, and denies",
		Long: `Check that an agent which is started in this folder would be guarded: that the hook
is installed, that no setting turns it off, and that the installed command denies a call
which would remove the hook. That call is only judged, and never run.

Exit codes: 0 guarded, 1 a check failed.`,
		Args: oneAgent,
		RunE: func(cmd *cobra.Command, args []string) error {
			a, err := agentNamed(args[0])
			if err != nil {
				return err
			}
			return examine(cmd.Context(), a, cli.NewTerminal(cmd.OutOrStdout()))
		},
	}
}

func examine(ctx context.Context, a *agent, out cli.Terminal) error {
	isWell := true
	report := func(check string, problems ...error) bool {
		if problems = slices.DeleteFunc(problems, func(err error) bool { return err == nil }); len(problems) == 0 {
			out.Printf("%s   %s\n", out.Paint(cli.Green, "ok"), check)
			return true
		}
		out.Printf("%s %s\n", out.Paint(cli.Red, "FAIL"), check)
		for line := range strings.Lines(errors.Join(problems...).Error()) {
			out.Printf("     %s\n", strings.TrimSpace(line))
		}
		isWell = false
		return false
	}
	project, noProject := os.Getwd()
	f, err := openHookFile(a.name)
	var h handler
	if err = cmp.Or(err, noProject); err == nil {
		h, err = f.installed()
	}
	if report("the hook is installed", err) {
		report(a.title+" trusts it, and no setting turns it off", f.switchedOff(project)...)
		isStopped := report("it stops a call that would remove it", h.checkRemoval(ctx, project, f.path))
		// A policy may mean to, but more often it has a mistake.
		if stops, said, _ := h.probe(ctx, project, "ls"); isStopped && stops {
			out.Printf("%s it also stops ls: %s\n", out.Paint(cli.Yellow, "warning:"), said)
		}
	}
	if !isWell {
		return cli.ExitFailed
	}
	if a == gemini {
		out.Printf("%s runs no hook in a folder that you have not trusted, and asks about a new one.\n", a.title)
	}
	out.Printf("%s is guarded from its next start.\n", a.title)
	return nil
}

// installed returns the hook if every event has it as install would write it.
func (f *hookFile) installed() (h handler, err error) {
	again := "run: acs hook install " + f.agent.name
	if f.hasMark && f.agent != claude {
		return h, fmt.Errorf("%s starts with a byte-order mark, which %s cannot read; %s", f.path, f.agent.title, again)
	}
	for _, event := range f.agent.events {
		at, entry := f.ours(event.name)
		if at < 0 {
			return h, fmt.Errorf("%s has no hook of ours for %s; %s", f.path, event.name, again)
		}
		if h.agent == nil {
			h = handler{agent: f.agent, words: f.agent.wordsIn(entry)}
			s := addSettings(&cobra.Command{})
			err = s.flags.Parse(h.words[slices.Index(h.words, "hook")+2:])
			h.timeout = s.timeout
		}
		if want, _ := h.entry(event.kind); err != nil || entry != want {
			return h, fmt.Errorf("the hook for %s in %s has been edited; %s", event.name, f.path, again)
		}
	}
	return h, nil
}

// switchedOff looks at the user's settings and the project's.
func (f *hookFile) switchedOff(project string) (problems []error) {
	if f.agent == codex {
		return codexProblems(f, project)
	}
	paths := []string{f.path}
	for _, name := range f.agent.projectFiles {
		if path := filepath.Join(project, name); filepath.Ext(name) == ".json" && path != f.path {
			paths = append(paths, path)
		}
	}
	for _, path := range paths {
		// An agent's parser may take what ours refuses, such as a key that comes twice.
		if other, err := readHookFile(f.agent, path); err != nil {
			problems = append(problems, fmt.Errorf("a file that cannot be checked may turn the hook off: %w", err))
		} else if setting := f.agent.switchIn(other.content(), path == f.path); setting != "" {
			problems = append(problems, fmt.Errorf("%s turns the hook off with %s", path, setting))
		}
	}
	if f.agent == gemini {
		problems = append(problems, geminiDistrust(filepath.Join(filepath.Dir(f.path), geminiTrust), project))
	}
	for _, name := range claudeSwitches {
		if f.agent == claude && isOn(os.Getenv(name)) {
			problems = append(problems, fmt.Errorf("the variable %s turns hooks off", name))
		}
	}
	return problems
}

var claudeSwitches = []string{"CLAUDE_CODE_SIMPLE", "CLAUDE_CODE_SAFE_MODE"}

func isOn(text string) bool { return text != "" && text != "0" && text != "false" }

// switchIn names a setting that turns the hook off, if there is one.
func (a *agent) switchIn(settings value.Value, isUsers bool) string {
	if a != gemini && settings.Get("disableAllHooks").IsTrue() {
		return "disableAllHooks"
	}
	for _, name := range claudeSwitches {
		if a == claude && isUsers && isOn(settings.Get("env").Get(name).Str()) {
			return "env." + name
		}
	}
	disabled, _ := settings.Get("hooksConfig").Get("disabled").AsStrings()
	if a == gemini && (settings.Get("hooksConfig").Get("enabled") == value.Bool(false) || slices.ContainsFunc(disabled, func(name string) bool {
		return name == geminiHookName || strings.Contains(name, " hook gemini")
	})) {
		return "hooksConfig"
	}
	return ""
}

const geminiTrust = "trustedFolders.json"

// geminiDistrust goes by the deepest folder that has an entry.
func geminiDistrust(path, project string) error {
	f, err := readHookFile(gemini, path)
	if err != nil {
		return err
	}
	for folder := project; ; folder = filepath.Dir(folder) {
		if trust := f.content().Get(folder).Str(); trust == "DO_NOT_TRUST" {
			return fmt.Errorf("%s does not trust %s, and %s runs no hook there", path, folder, gemini.title)
		} else if trust != "" || folder == filepath.Dir(folder) {
			return nil
		}
	}
}

func (h handler) checkRemoval(ctx context.Context, project, hookPath string) error {
	quoted, err := syntax.Quote(hookPath, syntax.LangBash)
	if err != nil {
		return err
	}
	stops, _, err := h.probe(ctx, project, "rm "+quoted)
	if err == nil && !stops {
		return errors.New("the policy lets the agent remove the hook; deny writes to workspace.protected, as the preset does")
	}
	return err
}

// probe hands the installed command line a call, as the agent would.
func (h handler) probe(ctx context.Context, project, command string) (stops bool, said string, err error) {
	line, err := h.commandLine(beforeTool)
	if err != nil {
		return false, "", err
	}
	session, input := value.String("acs-hook-doctor"), value.Object(object{"command": value.String(command)})
	payload := object{"session_id": session, "hook_event_name": value.String("PreToolUse"), "tool_name": value.String("Bash"), "tool_input": input}
	switch h.agent {
	case gemini:
		payload["hook_event_name"], payload["tool_name"] = value.String("BeforeTool"), value.String("run_shell_command")
	case copilot:
		payload = object{"sessionId": session, "toolName": value.String("bash"), "toolArgs": input}
	}
	ctx, cancel := context.WithTimeout(ctx, h.timeout+2*grace)
	defer cancel()
	var stdout, stderr bytes.Buffer
	process := exec.CommandContext(ctx, "/bin/sh", "-c", line)
	process.Stdin, process.Stdout, process.Stderr = strings.NewReader(value.Object(payload).With("cwd", value.String(project)).JSON()), &stdout, &stderr
	process.WaitDelay = grace
	// Its output says how it went.
	_ = process.Run()
	answer, _ := value.Parse(stdout.Bytes())
	answer, said = cmp.Or(answer.Get("hookSpecificOutput"), answer), strings.TrimSpace(stderr.String())
	decision := cmp.Or(answer.Get("permissionDecision"), answer.Get("decision")).Str()
	if strings.Contains(said, failedText) || strings.Contains(said, "runtime_error:") || ctx.Err() != nil || !process.ProcessState.Success() && decision != "deny" {
		return false, "", fmt.Errorf("the hook fails, and so blocks everything:\n%s", said)
	}
	return decision == "deny" || decision == "ask", cmp.Or(said, answer.Get("permissionDecisionReason").Str()), nil
}
