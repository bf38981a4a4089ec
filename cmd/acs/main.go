// Command acs writes, checks, tests and enforces Agent Control Specification policies.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"

	"github.com/spf13/cobra"

	"github.com/libacs/libacs"
	"github.com/libacs/libacs/cmd/acs/internal/author"
	"github.com/libacs/libacs/cmd/acs/internal/cli"
	"github.com/libacs/libacs/cmd/acs/internal/gateway"
	"github.com/libacs/libacs/cmd/acs/internal/hook"
	"github.com/libacs/libacs/cmd/acs/internal/mcpproxy"
	"github.com/libacs/libacs/cmd/acs/internal/pins"
	"github.com/libacs/libacs/cmd/acs/internal/replay"
	"github.com/libacs/libacs/cmd/acs/internal/serve"
	_ "github.com/libacs/libacs/internal/heapfloor"
)

func commands() []*cobra.Command {
	return []*cobra.Command{
		author.InitCommand(),
		author.ValidateCommand(),
		author.EvalCommand(),
		author.TestCommand(),
		replay.Command(),
		serve.Command(),
		gateway.Command(),
		mcpproxy.Command(),
		pins.Command(),
		hook.Command(),
	}
}

func main() {
	cobra.EnableCommandSorting = false
	// net/http logs stray bytes from a server, which can repeat the text that it was sent.
	log.SetOutput(io.Discard)
	os.Exit(run(context.Background(), os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}

// run carries out one command line and returns its exit code. It catches no
// signals: a command that must stop gracefully does that itself.
func run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	root := &cobra.Command{
		Use:   "acs",
		Short: "Write, check, test and enforce Agent Control Specification policies",
		Long: `Write, check, test and enforce Agent Control Specification policies.

Exit codes:
  0  success, or a verdict that lets the action go ahead
  1  a deny, a problem in a policy, or a failed test
  2  bad usage, or input that cannot be read
  3  an escalation (eval only)`,
		Example:       "  acs init\n  acs validate\n  acs test",
		Version:       libacs.Version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.AddCommand(commands()...)
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w\nSee '%s --help'", err, cmd.CommandPath())
	})
	root.SetArgs(append([]string{}, args...)) // Given nil, cobra reads os.Args.
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)

	err := root.ExecuteContext(ctx)
	if err == nil {
		return 0
	}
	if code, ok := errors.AsType[cli.ExitCode](err); ok {
		return int(code)
	}
	cli.NewTerminal(stderr).PrintError(err)
	return int(cli.ExitUnusable)
}
