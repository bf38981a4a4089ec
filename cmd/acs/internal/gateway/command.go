// Package gateway stands between a client and a model's provider, and judges what passes.
package gateway

import (
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"time"

	"github.com/spf13/cobra"

	"github.com/libacs/libacs/cmd/acs/internal/proxying"
	"github.com/libacs/libacs/cmd/acs/internal/serve"
	"github.com/libacs/libacs/core"
	"github.com/libacs/libacs/enforce"
	"github.com/libacs/libacs/wire"
)

type gateway struct {
	proxying.Policy
	server *serve.Server
	log    *slog.Logger
	memory *memory

	// upstream is nil if the gateway only answers LiteLLM.
	upstream    *url.URL
	upstreamKey string
	transport   http.RoundTripper
	patience    time.Duration
	openRoutes  []openRoute

	sessionHeader, sessionID string
	release                  wire.StreamRelease
	holdback, annotatorStep  int
	skipTools                bool
	liteLLMRedacts           bool
}

// Command returns acs gateway.
func Command() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "gateway [manifest] --upstream URL",
		Short: "Guard the calls of a model's provider",
		Long: `Stand before an OpenAI-compatible or Anthropic provider. A client changes its base URL.

Chat completions, Responses and Messages are judged, with the tool calls and results
in them. Model lists pass, and other routes are refused. The gateway also answers
LiteLLM's generic guardrail API, for which it needs no --upstream.

SIGHUP reloads the manifest, tokens and certificate. SIGTERM or Ctrl-C finishes the
requests under way, then exits.

Exit codes: 0 stopped by a signal, 2 could not start or go on serving.`,
		Example: "  acs gateway --upstream https://api.openai.com\n  acs gateway prod/manifest.yaml --upstream https://api.anthropic.com --stream-release incremental",
		Args:    cobra.MaximumNArgs(1),
	}
	g := &gateway{memory: newMemory(), transport: proxying.NewTransport()}
	shared, readPolicy, flags := serve.AddFlags(cmd, "127.0.0.1:8182"), proxying.AddPolicyFlags(cmd), cmd.Flags()
	upstream := flags.String("upstream", "", "the provider's base `URL`; to hold its key for the clients, set "+proxying.KeyVariable)
	flags.DurationVar(&g.patience, "upstream-timeout", 10*time.Minute, "give up on a provider that is silent for longer")
	routes := flags.StringArray("allow-route", nil, "pass a `route` unjudged, such as 'POST /v1/embeddings' or 'GET /v1/files/*' (repeatable)")
	flags.StringVar(&g.sessionHeader, "session-header", "Acs-Session", "the `header` that names a request's session")
	flags.StringVar(&g.sessionID, "session-id", "", "in place of that header, put all of a caller's requests in the session of this `id`")
	flags.StringVar((*string)(&g.release), "stream-release", string(wire.ReleaseWhole), "hold a stream until all of it is permitted (`whole`), or release text as it is (incremental)")
	flags.IntVar(&g.holdback, "stream-holdback", 64, "keep back this many code points of an incremental stream")
	flags.IntVar(&g.annotatorStep, "stream-annotator-step", 200, "call a stream's annotators once in this many code points")
	flags.BoolVar(&g.skipTools, "skip-tools", false, "leave the tool points to something else, such as acs mcp-proxy")
	flags.BoolVar(&g.liteLLMRedacts, "litellm-applies-redactions", false, "LiteLLM is set to apply a response's transform, also to a stream")

	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if err := g.readFlags(*upstream, flags.Changed("upstream"), *routes); err != nil {
			return err
		}
		config, err := shared.Open(args)
		if err != nil {
			return err
		}
		defer config.Close()
		if g.Policy, err = readPolicy(config); err != nil {
			return err
		}
		config.Check = func(loaded *core.Runtime) error { return g.check(loaded.Describe()) }
		config.Routes = func(server *serve.Server) http.Handler {
			g.server, g.log = server, config.Log
			return g
		}
		return serve.Run(cmd, config)
	}
	return cmd
}

func (g *gateway) readFlags(upstream string, hasUpstream bool, routes []string) (err error) {
	switch g.upstreamKey, err = proxying.UpstreamKey(); {
	case err != nil:
		return err
	case g.release != wire.ReleaseWhole && g.release != wire.ReleaseIncremental:
		return errors.New("--stream-release must be whole or incremental")
	case g.holdback < 0 || g.annotatorStep <= 0 || g.patience <= 0:
		return errors.New("--stream-annotator-step and --upstream-timeout must be positive, and --stream-holdback must not be negative")
	}
	for _, text := range routes {
		route, err := parseRoute(text)
		if err != nil {
			return fmt.Errorf("--allow-route %q: %w", text, err)
		}
		g.openRoutes = append(g.openRoutes, route)
	}
	if hasUpstream {
		g.upstream, err = proxying.ParseUpstream(upstream)
	}
	return err
}

func (g *gateway) check(runtime wire.Description) error {
	if !proxying.Binds(runtime, enforce.KindTurn.Points()...) && !g.judges(runtime, enforce.KindTool.Points()...) {
		return errors.New("the manifest binds no point that the gateway passes, so nothing would be judged")
	}
	kinds := []enforce.Kind{enforce.KindRun, enforce.KindModel}
	if !g.skipTools {
		kinds = append(kinds, enforce.KindTool)
	}
	return g.CheckPairs(runtime, kinds...)
}

func (g *gateway) judges(runtime wire.Description, toolPoints ...wire.Point) bool {
	return !g.skipTools && proxying.Binds(runtime, toolPoints...)
}
