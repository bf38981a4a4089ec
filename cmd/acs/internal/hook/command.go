package hook

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/libacs/libacs/cmd/acs/internal/cli"
	"github.com/libacs/libacs/core"
	"github.com/libacs/libacs/enforce"
	"github.com/libacs/libacs/internal/audit"
	"github.com/libacs/libacs/internal/sealed"
	"github.com/libacs/libacs/internal/session"
)

// settings are the flags of a hook.
type settings struct {
	flags                  *pflag.FlagSet
	manifest, sessionStore string
	timeout                time.Duration
	host                   *cli.HostFlags
	audit                  *cli.AuditFlags
}

// pathFlags name files that a hook writes.
var pathFlags = []string{"session-store", "audit-log", "record"}

func isPath(place string) bool {
	return place != "" && place != audit.StandardError && place != session.InMemory && !strings.Contains(place, "://")
}

func addSettings(cmd *cobra.Command) *settings {
	s := &settings{flags: cmd.Flags(), host: cli.AddHostFlags(cmd), audit: cli.AddAuditFlags(cmd)}
	s.flags.StringVar(&s.manifest, "manifest", cli.DefaultManifest, "the manifest's `file`, or its folder")
	s.flags.StringVar(&s.sessionStore, "session-store", "", "keep sessions in this `folder` (default ~/.local/state/acs/sessions)")
	s.flags.DurationVar(&s.timeout, "timeout", 10*time.Second, "block an event that has no verdict after this `time`")
	s.flags.Lookup("audit-log").Usage = "append a JSON line for each decision to this `file` (default ~/.local/state/acs/audit.jsonl)"
	return s
}

// fillDefaults keeps state out of the project, where it would be searched, committed and cleaned away.
func (s *settings) fillDefaults() error {
	if s.sessionStore == session.InMemory {
		return errors.New("--session-store: each event is a process of its own, so memory would keep nothing")
	}
	for flag, name := range map[string]string{"session-store": "sessions", "audit-log": "audit.jsonl"} {
		if s.flags.Changed(flag) {
			continue
		}
		home, err := os.UserHomeDir()
		folder := filepath.Join(home, ".local", "state", "acs")
		if err == nil {
			err = errors.Join(os.MkdirAll(folder, 0o700), s.flags.Set(flag, filepath.Join(folder, name)))
		}
		if err != nil {
			return fmt.Errorf("--%s has no default: %w", flag, err)
		}
	}
	return nil
}

func (s *settings) load(ctx context.Context) (*core.Runtime, error) {
	source, err := cli.ManifestSource(s.manifest)
	if err != nil {
		return nil, err
	}
	options, err := s.host.Options()
	if err != nil {
		return nil, err
	}
	return core.Load(ctx, sealed.Config{Source: source, Options: options, Getenv: os.Getenv})
}

// Command returns `acs hook`.
func Command() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "hook",
		Short: "Guard a coding agent: Claude Code, Codex, Gemini CLI or Copilot CLI",
		Long: `Guard a coding agent through its hooks. Install the hook once; the agent then runs
'acs hook AGENT' for each prompt, tool call and result.

A hook is no sandbox: it judges a command line, and does not see inside a script.

Exit codes: each command's help has its own, and an unknown agent gives 2.`,
		Example: "  acs init --preset coding-agent\n  acs hook install claude\n  acs hook doctor claude",
		// A misspelt agent in a settings file must block, whatever flags follow it.
		FParseErrWhitelist: cobra.FParseErrWhitelist{UnknownFlags: true},
		RunE: func(_ *cobra.Command, args []string) error {
			_, err := agentNamed(strings.Join(args[:min(len(args), 1)], ""))
			return fmt.Errorf("%w\nSee 'acs hook --help'", err)
		},
	}
	cmd.AddCommand(installCommand(), uninstallCommand(), doctorCommand())
	for _, a := range agents {
		cmd.AddCommand(a.command())
	}
	return cmd
}

func (a *agent) command() *cobra.Command {
	cmd := &cobra.Command{
		Use:   a.name,
		Short: "Answer one event of " + a.title + ", from standard input",
		Long: "Read one event of " + a.title + ` from standard input, and answer in its form.
An allow prints nothing. Any failure blocks.

Exit codes: 2 for a call that is blocked, and else 0.`,
	}
	s := addSettings(cmd)
	respond := func(cmd *cobra.Command, misuse error) error {
		return s.answer(cmd.Context(), a, cmd.InOrStdin(), cmd.ErrOrStderr(), misuse).give(cmd.OutOrStdout(), cmd.ErrOrStderr())
	}
	cmd.SetFlagErrorFunc(respond)
	cmd.RunE = func(cmd *cobra.Command, args []string) error { return respond(cmd, cobra.NoArgs(cmd, args)) }
	return cmd
}

// answer never waits past the timeout, since most agents run a call whose hook is late.
func (s *settings) answer(ctx context.Context, named *agent, stdin io.Reader, stderr io.Writer, misuse error) answer {
	var (
		// known is as much as the work has found out, for the answer to a failure.
		known    sync.Mutex
		e        = event{agent: named}
		log      *enforce.Audit
		answered = make(chan answer, 2)
	)
	fail := func(err error) {
		known.Lock()
		defer known.Unlock()
		answered <- e.fail(err, log)
	}
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	go func() {
		defer func() {
			if cause := recover(); cause != nil {
				fail(fmt.Errorf("it panicked with a %T", cause))
			}
		}()
		read, err := readEvent(named, stdin)
		if read.kind == unjudged {
			answered <- answer{}
			return
		}
		known.Lock()
		e = read
		known.Unlock()
		opened, noLog := s.openAudit(stderr)
		known.Lock()
		log = opened
		known.Unlock()
		var given answer
		if err = errors.Join(misuse, err, noLog); err == nil {
			given, err = s.judge(ctx, &read, opened)
		}
		if err != nil {
			fail(err)
			return
		}
		answered <- given
	}()
	select {
	case given := <-answered:
		return given
	case <-ctx.Done():
	}
	late := fmt.Errorf("there was no verdict within --timeout (%v)", s.timeout)
	go fail(late)
	select {
	case given := <-answered:
		return given
	// The log may be what hangs.
	case <-time.After(time.Second):
		return (&event{agent: named}).fail(late, nil)
	}
}

func (s *settings) openAudit(stderr io.Writer) (*enforce.Audit, error) {
	if err := s.fillDefaults(); err != nil {
		return nil, err
	}
	return s.audit.Open(quietLog(stderr))
}
