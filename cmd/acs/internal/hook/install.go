package hook

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/libacs/libacs/cmd/acs/internal/cli"
	"github.com/libacs/libacs/enforce"
	"github.com/libacs/libacs/wire"
)

// noted is a flag that keeps each text that it is given, to pass it on.
type noted struct {
	pflag.Value
	texts []string
}

func (n *noted) Set(text string) error {
	n.texts = append(n.texts, text)
	return n.Value.Set(text)
}

func oneAgent(cmd *cobra.Command, args []string) error {
	if len(args) != 1 {
		return errors.New("name one agent: " + agentNames + "\nSee '" + cmd.CommandPath() + " --help'")
	}
	return nil
}

func installCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "install AGENT",
		Short: "Add the hook to an agent's settings",
		Long: `Add the hook to your own settings of ` + agentNames + `, for every project.
The flags are passed on to the hook, with each path in full. All else in the settings
is kept, and a hook that was installed before is replaced. For Codex, this also marks
the hook as trusted. It then makes the checks of 'acs hook doctor'.

Exit codes: 0 installed, 1 installed but a check failed, 2 not installed.`,
		Example: "  acs hook install claude\n  acs hook install codex --manifest ~/agent-policy",
		Args:    oneAgent,
	}
	s := addSettings(cmd)
	s.flags.VisitAll(func(flag *pflag.Flag) { flag.Value = &noted{Value: flag.Value} })
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if runtime.GOOS == "windows" {
			return errors.New("the hook needs a POSIX shell and its paths; on Windows, run the agent and acs under WSL")
		}
		f, err := openHookFile(args[0])
		if err != nil {
			return err
		}
		out := cli.NewTerminal(cmd.OutOrStdout())
		h, err := s.handler(cmd.Context(), f.agent, out)
		if err != nil {
			return err
		}
		err = change(f, out, func() (err error) {
			for _, event := range f.agent.events {
				entry, failure := h.entry(event.kind)
				f.put(event.name, entry)
				err = cmp.Or(err, failure)
			}
			return err
		})
		if err != nil {
			return err
		}
		return examine(cmd.Context(), f.agent, out)
	}
	return cmd
}

// handler checks all that a hook would need, since one that fails blocks every prompt.
func (s *settings) handler(ctx context.Context, a *agent, out cli.Terminal) (h handler, err error) {
	if !s.flags.Changed("manifest") {
		_, err = cli.ManifestArgument(nil)
	}
	if err != nil {
		return h, errors.New("there is no " + cli.DefaultManifest + " in this folder; give --manifest, or make one with 'acs init --preset coding-agent'")
	}
	policy, err := s.load(ctx)
	if err != nil {
		return h, err
	}
	bound := policy.Describe().Points
	if _, judgesCalls := bound[wire.PreToolCall]; !judgesCalls {
		return h, errors.New("the manifest does not bind pre_tool_call, so the hook would block every call")
	}
	for _, point := range wire.Points() {
		if _, isBound := bound[point]; isBound && !slices.Contains(slices.Collect(maps.Values(points)), point) {
			out.Printf("%s the manifest binds %s, which a hook never sees\n", out.Paint(cli.Yellow, "warning:"), point)
		}
	}
	if s.timeout <= 0 {
		return h, errors.New("--timeout must be more than 0")
	}
	log, err := s.openAudit(os.Stderr)
	if err != nil {
		return h, err
	}
	defer log.Close()
	sessions, err := enforce.OpenSessions(s.sessionStore, policy.Describe().Limits)
	if err != nil {
		return h, err
	}
	defer sessions.Close()
	self, err := os.Executable()
	flags, noFlags := s.passedOn()
	return newHandler(a, self, flags, s.timeout), errors.Join(err, noFlags)
}

// passedOn spells out each path, since the agent chooses the hook's folder and a project can set its variables.
func (s *settings) passedOn() (flags []string, err error) {
	source, err := cli.ManifestSource(s.manifest)
	s.flags.VisitAll(func(flag *pflag.Flag) {
		given, isOurs := flag.Value.(*noted)
		if !isOurs {
			return
		}
		if flag.Name == "manifest" {
			given.texts = []string{cmp.Or(source.Path, s.manifest)}
		}
		for _, text := range given.texts {
			if isPath(text) && (slices.Contains(pathFlags, flag.Name) || flag.Name == "manifest" || flag.Name == "bundle-key") {
				var failure error
				text, failure = filepath.Abs(text)
				err = cmp.Or(err, failure)
			}
			if flag.NoOptDefVal == "" {
				flags = append(flags, "--"+flag.Name, text)
			} else {
				flags = append(flags, "--"+flag.Name+"="+text)
			}
		}
	})
	return flags, err
}

func uninstallCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "uninstall AGENT",
		Short: "Take the hook out of an agent's settings",
		Long:  "Take out of an agent's settings what 'acs hook install' put in. The policy, the\nsessions and the log stay.",
		Args:  oneAgent,
		RunE: func(cmd *cobra.Command, args []string) error {
			f, err := openHookFile(args[0])
			if err != nil {
				return err
			}
			out := cli.NewTerminal(cmd.OutOrStdout())
			if !slices.ContainsFunc(f.agent.events, func(event namedEvent) bool { at, _ := f.ours(event.name); return at >= 0 }) {
				out.Printf("%s has no hook of 'acs hook install'.\n", f.path)
				return nil
			}
			return change(f, out, func() error {
				for _, event := range f.agent.events {
					f.remove(event.name)
				}
				return nil
			})
		},
	}
}

func openHookFile(name string) (*hookFile, error) {
	a, err := agentNamed(name)
	if err != nil {
		return nil, err
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return nil, err
	}
	f, err := readHookFile(a, filepath.Join(a.folder(home), a.hookFile))
	if err != nil {
		return nil, err
	}
	return f, f.check()
}

// change edits the hooks, and keeps Codex's trust in step. It writes nothing unless it can work out both.
func change(f *hookFile, out cli.Terminal, edit func() error) error {
	earlier := trustIn(f)
	if err := edit(); err != nil {
		return err
	}
	if path := filepath.Join(filepath.Dir(f.path), codexSettings); f.agent == codex {
		text, err := retrusted(path, earlier, trustIn(f))
		if err == nil {
			err = replaceFile(path, text, "")
		}
		if err != nil {
			return err
		}
		out.Printf("%s %s\n", out.Paint(cli.Green, "changed"), path)
	}
	if err := replaceFile(f.path, f.text(), "{}"+f.newline); err != nil {
		return err
	}
	out.Printf("%s %s\n", out.Paint(cli.Green, "changed"), f.path)
	return nil
}
