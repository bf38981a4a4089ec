package serve

import (
	"github.com/spf13/cobra"
)

// Command returns acs serve.
func Command() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve [manifest]",
		Short: "Answer evaluation requests over HTTP",
		Long: `Give verdicts over HTTP, to many agents or where the library does not load.

  POST /v1/evaluate          a request in, a result out
  POST /v1/operations/NAME   a step of a flow, and the other host operations
  GET  /v1/describe          the points, limits and digest of the policy in use
  GET  /healthz, /readyz, /metrics

SIGHUP reloads the manifest, token and certificate, and keeps the old ones if any
is bad. SIGTERM or Ctrl-C finishes the requests under way, then exits.

Exit codes: 0 stopped by a signal, 2 could not start or go on serving.`,
		Example: `  acs serve
  acs serve prod/manifest.yaml --listen :8443 --token-file token --tls-cert cert.pem --tls-key key.pem`,
		Args: cobra.MaximumNArgs(1),
	}
	flags := AddFlags(cmd, "127.0.0.1:8181")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		config, err := flags.Open(args)
		if err != nil {
			return err
		}
		defer config.Close()
		config.Routes = (*Server).evaluationRoutes
		return Run(cmd, config)
	}
	return cmd
}
