// Package author has the commands for writing a policy: init, validate, eval and test.
package author

import (
	"embed"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/libacs/libacs/cmd/acs/internal/cli"
)

//go:embed starter
var embedded embed.FS

// InitCommand returns `acs init`.
func InitCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "init [folder]",
		Short: "Write a starter manifest, policy and tests",
		Long: `Write a commented manifest, policy and tests into a folder, by default the current
one. If any of the files exists already, nothing is written.

Exit codes: 0 written, 2 not written.`,
		Example: "  acs init\n  acs init my-policy",
		Args:    cobra.MaximumNArgs(1),
	}
	asJSON := cli.AddJSONFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {

		created, err := writeStarter(filepath.Clean(filepath.Join(args...)))
		if err != nil {
			return err
		}
		if *asJSON {
			return cli.PrintJSON(cmd.OutOrStdout(), map[string][]string{"created": created})
		}
		out := cli.NewTerminal(cmd.OutOrStdout())
		for _, name := range created {
			out.Printf("%s %s\n", out.Paint(cli.Green, "created"), name)
		}
		out.Printf("\nEdit them, then check your work with 'acs validate' and 'acs test'.\n")
		return nil
	}
	return cmd
}

func writeStarter(folder string) (created []string, err error) {
	starter, err := fs.Sub(embedded, "starter")
	if err != nil {
		return nil, err
	}
	var taken []string
	err = fs.WalkDir(starter, ".", func(name string, entry fs.DirEntry, err error) error {
		target := filepath.Join(folder, name)
		if entry.IsDir() {
			if info, missing := os.Stat(target); missing == nil && !info.IsDir() {
				taken = append(taken, target)
			}
			return err
		}
		if _, missing := os.Lstat(target); missing == nil {
			taken = append(taken, target)
		}
		created = append(created, target)
		return err
	})
	if err != nil {
		return nil, err
	}
	if len(taken) > 0 {
		return nil, fmt.Errorf("nothing was written, because this would overwrite %s", strings.Join(taken, ", "))
	}
	return created, os.CopyFS(folder, starter)
}
