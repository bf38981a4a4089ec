package mcpproxy

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/spf13/cobra"

	"github.com/libacs/libacs/cmd/acs/internal/cli"
	"github.com/libacs/libacs/cmd/acs/internal/mcplink"
	"github.com/libacs/libacs/cmd/acs/internal/pins"
	"github.com/libacs/libacs/cmd/acs/internal/proxying"
	"github.com/libacs/libacs/cmd/acs/internal/serve"
	"github.com/libacs/libacs/core"
)

// sharedSession is the session of proxies that name none, so that those with one store share it.
const sharedSession = "default"

// Command returns acs mcp-proxy.
func Command() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "mcp-proxy [manifest] -- COMMAND [ARG...]",
		Short: "Guard the tools of an MCP server",
		Long: `Stand in for an MCP server: one that this starts, or one at --upstream. Give this
command to the MCP client in place of the server's own, or with --listen its URL.

Each tool call is judged at pre_tool_call and its result at post_tool_call. Tools
that are not in the manifest's catalog are hidden. A deny is a tool error, and an
escalation asks the client's user. SIGHUP reloads the manifest.

Exit codes: 0 the client left, 2 the proxy could not start or the server ended first.`,
		Example: `  acs mcp-proxy -- python server.py
  acs mcp-proxy /etc/acs/manifest.yaml --pins /etc/acs/pins.json -- node server.mjs
  acs mcp-proxy --listen 127.0.0.1:8183 --upstream https://mail.example.com/mcp`,
	}
	var config Config
	target, shared, readPolicy, flags := mcplink.AddTarget(cmd), serve.AddFlags(cmd, ""), proxying.AddPolicyFlags(cmd), cmd.Flags()
	pinFile := flags.String("pins", "", "hide and refuse a tool that is not as this `file` has it")
	flags.StringVar((*string)(&config.Resources), "resources", string(Pass), "`pass` resources unjudged, judge them as the tool resources/read, or turn them off")
	flags.StringVar((*string)(&config.Prompts), "prompts", string(Pass), "`pass` prompts unjudged, judge them as the tool prompts/get, or turn them off")
	flags.StringVar(&config.SessionID, "session-id", "", "the session's `id`; proxies with the same store and id share it")
	flags.StringVar(&config.Caller, "caller", "", "the `name` of the client on standard input, for the policy, the audit log and its session's tenant")
	flags.DurationVar(&config.Patience, "upstream-timeout", 10*time.Minute, "fail a request on which the server is silent for longer; 0 waits for ever")
	maxConnections := flags.Int("max-connections", 64, "with --listen, keep this many connections to the server, or processes of it")

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		args, err := target.Take(args)
		if err != nil {
			return err
		}
		if known := []Treatment{Pass, Judge, Off}; !slices.Contains(known, config.Resources) || !slices.Contains(known, config.Prompts) {
			return errors.New("--resources and --prompts must be pass, judge or off")
		}
		if flags.Changed("pins") {
			config.Pins = &pins.File{Path: *pinFile}
			if _, err := config.Pins.Read(); err != nil {
				return fmt.Errorf("--pins: %w; acs pins --create makes the file", err)
			}
		}
		host, err := shared.Open(args)
		if err != nil {
			return err
		}
		defer host.Close()
		if config.Policy, err = readPolicy(host); err != nil {
			return err
		}
		config.Log, config.IsRemote = host.Log, target.Upstream != ""
		host.Check = func(loaded *core.Runtime) error { return config.Check(loaded) }
		if host.Listen == "" {
			return runOnStandardIO(cmd, config, host, target)
		}
		if config.Caller != "" {
			return errors.New("with --listen, a caller is named by its token; see --token-file")
		}
		if config.Sessions != nil && config.SessionID == "" {
			config.Log.Warn("without --session-id, each MCP session over HTTP has labels and budgets of its own, which no other proxy shares")
		}
		if config.Sessions != nil && config.IsRemote && host.TokenFile == "" {
			config.Log.Warn("without named tokens in --token-file, a stateless client starts a new session whenever its bearer token is renewed")
		}
		return listen(cmd, config, host, target, *maxConnections)
	}
	return cmd
}

// maxMessage leaves room to read one that is somewhat over the snapshot limit, and deny it.
func maxMessage(runtime Runtime) int {
	return max(4*catalogOf(runtime).Limits.MaxSnapshotBytes, mcp.DefaultMaxLineLength)
}

func runOnStandardIO(cmd *cobra.Command, config Config, host serve.Config, target *mcplink.Target) error {
	ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	var current atomic.Pointer[core.Runtime]
	load := func(ctx context.Context) error {
		loaded, err := host.LoadChecked(ctx)
		if err == nil {
			cli.LogWarnings(config.Log, catalogOf(loaded).Package.Warnings)
			current.Store(loaded)
		}
		return err
	}
	if err := load(ctx); err != nil {
		return err
	}
	defer serve.OnHangUp(ctx, func() {
		if err := load(ctx); err != nil {
			config.Log.Error("reload failed; the old policy stays", "error", err)
		} else {
			config.Log.Info("reloaded", "policy_digest", current.Load().PolicyDigest())
		}
	})()
	if config.Runtime = func() Runtime { return current.Load() }; config.SessionID == "" {
		config.SessionID = sharedSession
	}
	server, err := target.Transport(maxMessage(current.Load()), host.StallTimeout)
	if err != nil {
		return err
	}
	return Run(ctx, config, mcplink.Lines{Reader: cmd.InOrStdin(), Writer: cmd.OutOrStdout(), MaxLine: maxMessage(current.Load())}, server)
}
