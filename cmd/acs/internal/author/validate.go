package author

import (
	"os"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/libacs/libacs/cmd/acs/internal/cli"
	"github.com/libacs/libacs/core"
	"github.com/libacs/libacs/internal/eval"
	"github.com/libacs/libacs/internal/manifest"
	"github.com/libacs/libacs/internal/sealed"
	"github.com/libacs/libacs/internal/validate"
)

// ValidateCommand returns `acs validate`.
func ValidateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "validate [manifest]",
		Short: "Find the mistakes in a manifest and its policies",
		Long: `Load a manifest (by default ./manifest.yaml) as a runtime would, and list every
problem. An error keeps it from loading. A warning is a likely mistake in its Rego:
a part of the input that this manifest never produces, a tool that is not in the
catalog, a bad regular expression or verdict, or use of the clock or randomness. It
is also a file or a setting of a bundle that has no effect, such as a signature
when there is no --bundle-key.

Exit codes: 0 no errors, 1 errors (or warnings, with --strict), 2 bad usage.`,
		Example: "  acs validate\n  acs validate policies/manifest.yaml --strict --json",
		Args:    cobra.MaximumNArgs(1),
	}
	strict := cmd.Flags().Bool("strict", false, "fail on warnings too")
	hostAnnotators := cmd.Flags().Bool("host-annotators", false, "check for a host that runs the annotators itself")
	dispatched := cmd.Flags().StringSlice("dispatch-type", nil, "check for a host that runs policies of this `type` itself, besides custom (repeatable)")
	asJSON, host := cli.AddJSONFlag(cmd), cli.AddHostFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		config, err := loadConfig(args, host)
		if err != nil {
			return err
		}
		config.HostAnnotators = *hostAnnotators
		config.Options.DispatchTypes = append(config.Options.DispatchTypes, *dispatched...)
		report := validate.Files(cmd.Context(), config)
		if *asJSON {
			err = cli.PrintJSON(cmd.OutOrStdout(), report)
		} else {
			out := cli.NewTerminal(cmd.OutOrStdout())
			printReport(out, report)
			out.Printf("%s: %s, %s\n", config.Source.Path+config.Source.URL,
				cli.Count(len(report.Diagnostics), "error"), cli.Count(len(report.Warnings), "warning"))
		}
		if err == nil && (!report.Valid || *strict && len(report.Warnings) > 0) {
			return cli.ExitFailed
		}
		return err
	}
	return cmd
}

// loadConfig leaves custom policies to a host, so that a manifest with one still loads.
func loadConfig(args []string, host *cli.HostFlags) (config sealed.Config, err error) {
	config = sealed.Config{HostPolicies: true, Getenv: os.Getenv}
	if config.Source, err = cli.ManifestArgument(args); err != nil {
		return config, err
	}
	config.Options, err = host.Options()
	config.Options.DispatchTypes = []string{manifest.Custom}
	return config, err
}

// load prints a manifest's problems as validate does.
func load(cmd *cobra.Command, config sealed.Config) (*eval.Plan, error) {
	runtime, err := core.Load(cmd.Context(), config)
	if err != nil {
		printReport(cli.NewTerminal(cmd.ErrOrStderr()), validate.LoadFailure(err))
		return nil, cli.ExitUnusable
	}
	return runtime.Plan(sealed.Key{}), nil
}

func printReport(out cli.Terminal, report validate.Report) {
	for _, diagnostic := range report.Diagnostics {
		printDiagnostic(out, cli.Red, "error", diagnostic)
	}
	for _, warning := range report.Warnings {
		printDiagnostic(out, cli.Yellow, "warning", warning)
	}
}

func printDiagnostic(out cli.Terminal, style cli.Style, severity string, d validate.Diagnostic) {
	if d.Source != "" {
		out.Printf("%s ", out.Paint(cli.Bold, d.Position().String()+":"))
	}
	out.Printf("%s %s %s\n", out.Paint(style, severity+":"), d.Message, out.Paint(cli.Faint, "["+d.Code+"]"))
	if strings.TrimSpace(d.Snippet) != "" {
		line, indent := excerpt(d.Snippet, d.Column)
		number := strconv.Itoa(d.Line)
		out.Printf("  %s | %s\n", number, line)
		if d.Column > 0 {
			out.Printf("  %s | %s%s\n", strings.Repeat(" ", len(number)), strings.Repeat(" ", indent), out.Paint(style, "^"))
		}
	}
	out.Printf("\n")
}

// excerpt returns the part of a line around a column, and that column's offset in it.
func excerpt(snippet string, column int) (line string, offset int) {
	const reach = 100
	characters := []rune(snippet)
	split := min(max(column-1, 0), len(characters))
	before, after := string(characters[max(split-reach, 0):split]), string(characters[split:min(split+reach, len(characters))])
	if split > reach {
		before = "..." + before
	}
	if split+reach < len(characters) {
		after += "..."
	}
	shown := func(text string) string { return cli.Safe(strings.ReplaceAll(text, "\t", "    ")) }
	return shown(before + after), len([]rune(shown(before)))
}
