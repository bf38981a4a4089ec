package hook

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/require"

	"github.com/libacs/libacs/cmd/acs/internal/author"
	"github.com/libacs/libacs/cmd/acs/internal/cli"
	"github.com/libacs/libacs/wire/value"
)

// TestMain lets an installed hook start this binary as acs.
func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == "hook" {
		os.Exit(execute(os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
	}
	os.Exit(m.Run())
}

func execute(args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	root := &cobra.Command{Use: "acs", SilenceErrors: true, SilenceUsage: true}
	root.AddCommand(Command(), author.InitCommand(), author.TestCommand(), author.ValidateCommand())
	root.SetArgs(args)
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)
	err := root.Execute()
	if code, isCode := errors.AsType[cli.ExitCode](err); isCode {
		return int(code)
	} else if err != nil {
		cli.NewTerminal(stderr).PrintError(err)
		return int(cli.ExitUnusable)
	}
	return 0
}

// machine is a new home, and a project that has the preset and is the working folder.
type machine struct {
	*testing.T
	home, project string
}

func newMachine(t *testing.T) machine {
	root, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	m := machine{t, root + "/home", root + "/project"}
	require.NoError(t, errors.Join(os.Mkdir(m.home, 0o700), os.Mkdir(m.project, 0o700)))
	t.Setenv("HOME", m.home)
	t.Setenv("GORACE", "atexit_sleep_ms=0")
	for _, a := range agents {
		for _, name := range append([]string{a.folderVariable, a.projectVariable}, claudeSwitches...) {
			if name != "" {
				t.Setenv(name, "")
			}
		}
	}
	t.Chdir(m.project)
	require.Zero(t, m.acs("", "init", "--preset", "coding-agent").code)
	return m
}

type output struct {
	code           int
	stdout, stderr string
}

func (o output) json() value.Value {
	parsed, _ := value.Parse([]byte(o.stdout))
	return parsed
}

func (m machine) acs(stdin string, args ...string) output {
	var stdout, stderr strings.Builder
	code := execute(args, strings.NewReader(stdin), &stdout, &stderr)
	return output{code, stdout.String(), stderr.String()}
}

func (m machine) hook(a *agent, payload value.Value, flags ...string) output {
	return m.acs(payload.JSON(), append([]string{"hook", a.name}, flags...)...)
}

func (m machine) write(name, text string) {
	require.NoError(m, errors.Join(os.MkdirAll(filepath.Dir(name), 0o700), os.WriteFile(name, []byte(text), 0o600)))
}

func (m machine) read(name string) string {
	text, err := os.ReadFile(name)
	require.NoError(m, err)
	return string(text)
}

// rules adds to the preset.
func (m machine) rules(text string) {
	m.write("policy/more.rego", "package coding_agent\n"+text)
}

// payload adds the members that an agent sends with every event.
func (m machine) payload(a *agent, members string) value.Value {
	payload := value.MustParse(map[*agent]string{
		claude:  `{"session_id":"s","transcript_path":"t","prompt_id":"p","permission_mode":"default"}`,
		codex:   `{"session_id":"s","turn_id":"u","transcript_path":"t","model":"gpt-5.5","permission_mode":"default"}`,
		gemini:  `{"session_id":"s","transcript_path":"t","timestamp":"2026-12-28T08:30:46.648Z"}`,
		copilot: `{"sessionId":"s","timestamp":1798446651110}`,
	}[a]).With("cwd", value.String(m.project))
	for name, member := range value.MustParse(strings.ReplaceAll(members, "/project", m.project)).Members() {
		payload = payload.With(name, member)
	}
	return payload
}

func (m machine) call(a *agent, tool string, input value.Value) value.Value {
	if a == copilot {
		return m.payload(a, `{}`).With("toolName", value.String(tool)).With("toolArgs", input)
	}
	return m.payload(a, `{"hook_event_name":"`+a.events[1].name+`"}`).With("tool_name", value.String(tool)).With("tool_input", input)
}

func (m machine) shell(a *agent, command string) value.Value {
	tool := map[*agent]string{claude: "Bash", codex: "Bash", gemini: "run_shell_command", copilot: "bash"}[a]
	return m.call(a, tool, value.Object(object{"command": value.String(command), "description": value.String("test")}))
}

// printed is the event after a shell command.
func (m machine) printed(a *agent, command, text string) value.Value {
	if a == copilot {
		return m.shell(a, command).With("toolResult", value.Object(object{"resultType": value.String("success"), "textResultForLlm": value.String(text)}))
	}
	response := map[*agent]value.Value{
		claude: value.MustParse(`{"stderr":"","interrupted":false}`).With("stdout", value.String(text)),
		codex:  value.String(text),
		gemini: value.Object(object{"llmContent": value.String(text), "returnDisplay": value.String(text)}),
	}[a]
	return m.shell(a, command).With("hook_event_name", value.String(a.events[2].name)).With("tool_response", response)
}

func (m machine) prompt(a *agent, text string) value.Value {
	payload := m.payload(a, `{}`).With("prompt", value.String(text))
	if a == copilot {
		return payload
	}
	return payload.With("hook_event_name", value.String(a.events[0].name))
}

func forEachAgent(t *testing.T, test func(m machine, a *agent)) {
	for _, a := range agents {
		t.Run(a.name, func(t *testing.T) { test(newMachine(t), a) })
	}
}
