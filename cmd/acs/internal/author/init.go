// Package author has the commands for writing a policy: init, validate, eval and test.
package author

import (
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/libacs/libacs/cmd/acs/internal/cli"
	"github.com/libacs/libacs/cmd/acs/internal/mcplink"
	"github.com/libacs/libacs/cmd/acs/internal/proxying"
)

//go:embed starter coding_agent
var embedded embed.FS

// InitCommand returns `acs init`.
func InitCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "init [folder]",
		Short: "Write a starter manifest, policy and tests",
		Long: `Write a commented manifest, policy and tests into a folder, by default the current
one. If any of the files exists already, nothing is written.

With --mcp, ask an MCP server for its tools, and write their catalog and pins too.
With --preset coding-agent, write a policy for 'acs hook'.

Exit codes: 0 written, 2 not written.`,
		Example: "  acs init\n  acs init my-policy\n  acs init --preset coding-agent\n  acs init files --mcp -- npx -y @modelcontextprotocol/server-filesystem /srv/notes",
	}
	asJSON, target := cli.AddJSONFlag(cmd), mcplink.AddTarget(cmd)
	isForMCP := cmd.Flags().Bool("mcp", false, "guard the MCP server whose command follows --, or the one at --upstream")
	preset := cmd.Flags().String("preset", "", "write the policy of this `name`: coding-agent")
	cmd.MarkFlagsMutuallyExclusive("mcp", "preset")
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		templates := "starter"
		if *preset == "coding-agent" {
			templates = "coding_agent"
		} else if cmd.Flags().Changed("preset") {
			return fmt.Errorf("there is no preset %q; there is coding-agent", *preset)
		}
		if *isForMCP {
			args, err = target.Take(args)
		} else if err = cobra.MaximumNArgs(1)(cmd, args); target.Upstream != "" {
			err = errors.New("--upstream needs --mcp")
		}
		if err != nil {
			return err
		}
		var report struct {
			Created             []string `json:"created"`
			ClientConfiguration any      `json:"client_configuration,omitempty"`
		}
		folder := filepath.Clean(filepath.Join(args...))
		files, err := filesOf(embedded, templates)
		if *isForMCP {
			tools, err := target.ListTools(cmd.Context())
			if err != nil {
				return err
			}
			if files, err = mcpFiles(tools, target.Command); err != nil {
				return err
			}
			if report.ClientConfiguration, err = clientConfiguration(folder, target); err != nil {
				return err
			}
		}
		if err == nil {
			report.Created, err = writeNew(folder, files)
		}
		if err != nil {
			return err
		}
		if *asJSON {
			return cli.PrintJSON(cmd.OutOrStdout(), report)
		}
		out := cli.NewTerminal(cmd.OutOrStdout())
		for _, name := range report.Created {
			out.Printf("%s %s\n", out.Paint(cli.Green, "created"), name)
		}
		out.Printf("\nEdit them, then check your work with 'acs validate' and 'acs test'.\n")
		if *preset != "" {
			out.Printf("Then, in that folder, guard an agent: acs hook install claude (or codex, gemini, copilot)\n")
		}
		if !*isForMCP {
			return nil
		}
		if target.Upstream != "" {
			out.Printf("If the server needs a token, give the proxy %s in the client's configuration, under env.\n", proxying.KeyVariable)
		}
		out.Printf("Read the tools' descriptions in %s, since they now count as approved.\n\nPut this into the MCP client's configuration:\n\n", pinFile)
		return cli.PrintJSON(cmd.OutOrStdout(), report.ClientConfiguration)
	}
	return cmd
}

func filesOf(tree embed.FS, root string) (map[string][]byte, error) {
	files := map[string][]byte{}
	return files, fs.WalkDir(tree, root, func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files[strings.TrimPrefix(name, root+"/")], err = tree.ReadFile(name)
		}
		return err
	})
}

func writeNew(folder string, files map[string][]byte) (created []string, err error) {
	var taken []string
	names := slices.Sorted(maps.Keys(files))
	for _, name := range names {
		target := filepath.Join(folder, name)
		for _, above := range []string{folder, filepath.Dir(target)} {
			if info, missing := os.Stat(above); missing == nil && !info.IsDir() && !slices.Contains(taken, above) {
				taken = append(taken, above)
			}
		}
		if _, missing := os.Lstat(target); missing == nil {
			taken = append(taken, target)
		}
		created = append(created, target)
	}
	if len(taken) > 0 {
		return nil, fmt.Errorf("nothing was written, because this would overwrite %s", strings.Join(taken, ", "))
	}
	for i, name := range names {
		if err := errors.Join(os.MkdirAll(filepath.Dir(created[i]), 0o777), os.WriteFile(created[i], files[name], 0o666)); err != nil {
			return nil, err
		}
	}
	return created, nil
}
