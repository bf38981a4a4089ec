package pins

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/pmezard/go-difflib/difflib"
	"github.com/spf13/cobra"

	"github.com/libacs/libacs/cmd/acs/internal/cli"
	"github.com/libacs/libacs/cmd/acs/internal/mcplink"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

// change is a tool that is not as it was pinned. One of the two definitions may be absent.
type change struct {
	name     string
	was, now value.Value
}

// code ties an acceptance to what the reviewer saw, since a server could show another definition the second time.
func (c change) code() string {
	return strings.TrimPrefix(wire.Identity(value.Array(c.was, c.now)), "sha256:")[:24]
}

// Command returns acs pins.
func Command() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "pins FILE -- COMMAND [ARG...]",
		Short: "Review the tools of an MCP server that have changed",
		Long: `Ask an MCP server for its tools, and show each that is new, gone or not as FILE has it.
acs mcp-proxy --pins FILE hides and refuses such a tool until you accept it by its code.

Exit codes: 0 nothing is left to review, 1 something is, 2 the file or the server cannot be read.`,
		Example: "  acs pins pins.json -- python server.py\n  acs pins pins.json --accept 5f2c0e91a7b34d68c1e0f9a2 -- python server.py",
	}
	target := mcplink.AddTarget(cmd)
	accepted := cmd.Flags().StringSlice("accept", nil, "pin the change that has this `code` (repeatable)")
	creates := cmd.Flags().Bool("create", false, "write FILE, which must not exist, with every tool as it is now")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		args, err := target.Take(args)
		if err != nil || len(args) == 0 {
			return errors.Join(err, errors.New("name the pin file first"))
		}
		file := &File{Path: args[0]}
		pinned, err := file.Read()
		switch isMissing := errors.Is(err, fs.ErrNotExist); {
		case *creates && !isMissing:
			return fmt.Errorf("--create would overwrite %s", file.Path)
		case isMissing && !*creates:
			return fmt.Errorf("%w; make the file with --create", err)
		case err != nil && !isMissing:
			return err
		}
		tools, err := target.ListTools(cmd.Context())
		if err != nil {
			return err
		}
		out := cli.NewTerminal(cmd.OutOrStdout())
		if *creates {
			out.Printf("Pinned %s. Read %s before you rely on it.\n", cli.Count(len(tools), "tool"), file.Path)
			return file.write(Of(tools))
		}
		return review(out, file, maps.Clone(pinned), Of(tools), *accepted)
	}
	return cmd
}

func review(out cli.Terminal, file *File, pinned, current Set, accepted []string) error {
	all := maps.Clone(pinned)
	maps.Copy(all, current)
	var left []change
	var names []string
	for _, name := range slices.Sorted(maps.Keys(all)) {
		c := change{name, pinned[name], current[name]}
		if c.was != c.now && slices.Contains(accepted, c.code()) {
			accepted = slices.DeleteFunc(accepted, func(code string) bool { return code == c.code() })
			pinned[name], names = c.now, append(names, name)
		} else if c.was != c.now {
			left = append(left, c)
		}
	}
	if len(accepted) > 0 {
		return fmt.Errorf("nothing was accepted, because no change has the code %s; the tool may have changed again", accepted[0])
	}
	if names != nil {
		if err := file.write(pinned); err != nil {
			return err
		}
		out.Printf("%s %s\n", out.Paint(cli.Green, "accepted"), cli.Safe(strings.Join(names, ", ")))
	}
	for _, c := range left {
		c.print(out)
	}
	if len(left) > 0 {
		return cli.ExitFailed
	}
	out.Printf("Every tool is as it was pinned.\n")
	return nil
}

func (c change) print(out cli.Terminal) {
	state, diff := "changed", difflib.UnifiedDiff{Context: 3}
	if diff.A = linesOf(c.was); diff.A == nil {
		state = "is new"
	}
	if diff.B = linesOf(c.now); diff.B == nil {
		state = "is gone"
	}
	out.Printf("%s %s\n", cli.Safe(c.name), state)
	// Writing to a string cannot fail.
	text, _ := difflib.GetUnifiedDiffString(diff)
	for line := range strings.Lines(text) {
		out.Printf("  %s\n", cli.Safe(strings.TrimSuffix(line, "\n")))
	}
	out.Printf("To accept it, add: --accept %s\n\n", c.code())
}

func linesOf(definition value.Value) []string {
	if !definition.Exists() {
		return nil
	}
	return slices.Collect(strings.Lines(string(indented(definition))))
}
