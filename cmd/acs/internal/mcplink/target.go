package mcplink

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/spf13/cobra"

	"github.com/libacs/libacs"
	"github.com/libacs/libacs/cmd/acs/internal/proxying"
	"github.com/libacs/libacs/wire/value"
)

// Target is the server that a command line names, after -- or by --upstream.
type Target struct {
	cmd      *cobra.Command
	Upstream string
	Command  []string
}

// AddTarget gives a command --upstream.
func AddTarget(cmd *cobra.Command) *Target {
	t := &Target{cmd: cmd}
	cmd.Flags().StringVar(&t.Upstream, "upstream", "", "the `URL` of a Streamable HTTP server, in place of a command; for its bearer token, set "+proxying.KeyVariable)
	return t
}

// Take reads the server's command from the arguments, and returns the others, of which there may be one.
func (t *Target) Take(args []string) ([]string, error) {
	if dash := t.cmd.ArgsLenAtDash(); dash >= 0 {
		args, t.Command = args[:dash], args[dash:]
	}
	if len(args) > 1 || (len(t.Command) == 0) == (t.Upstream == "") {
		return nil, fmt.Errorf("put the server's command after --, as in: %s … -- python server.py; or give its URL as --upstream", t.cmd.CommandPath())
	}
	return args, nil
}

// Transport returns a Child or a Remote.
func (t *Target) Transport(maxMessage int, stall time.Duration) (mcp.Transport, error) {
	if t.Upstream == "" {
		return Child{Command: t.Command, Stderr: t.cmd.ErrOrStderr(), MaxLine: maxMessage, Stall: stall}, nil
	}
	upstream, err := proxying.ParseUpstream(t.Upstream)
	if err != nil {
		return nil, err
	}
	key, err := proxying.UpstreamKey()
	return Remote{URL: upstream, Transport: proxying.NewTransport(), Key: key, MaxMessage: maxMessage, Stall: stall}, err
}

// A package runner may have to download the server first.
const listingTimeout = 2 * time.Minute

// ListTools asks the server for the definitions of its tools, as a client of either protocol.
func (t *Target) ListTools(ctx context.Context) ([]value.Value, error) {
	ctx, cancel := context.WithTimeout(ctx, listingTimeout)
	defer cancel()
	transport, err := t.Transport(mcp.DefaultMaxLineLength, listingTimeout)
	if err != nil {
		return nil, err
	}
	connection, err := transport.Connect(ctx)
	if err != nil {
		return nil, fmt.Errorf("cannot start the MCP server: %w", err)
	}
	defer connection.Close()
	client, asked := value.Object(map[string]value.Value{"name": value.String("acs"), "version": value.String(libacs.Version())}), 0.0
	call := func(method string, params value.Value) (*jsonrpc.Response, error) {
		asked++
		id, _ := jsonrpc.MakeID(asked) // Any number is an id.
		return await(ctx, connection, &jsonrpc.Request{ID: id, Method: method, Params: json.RawMessage(params.JSON())})
	}
	var meta value.Value
	greeting, err := call(MethodInitialize, value.MustParse(`{"protocolVersion":"2025-11-25","capabilities":{}}`).With("clientInfo", client))
	if err == nil && greeting.Error == nil {
		err = connection.Write(ctx, &jsonrpc.Request{Method: MethodInitialized})
	} else {
		meta = value.Object(map[string]value.Value{
			mcp.MetaKeyProtocolVersion: value.String(StatelessVersion), mcp.MetaKeyClientInfo: client, mcp.MetaKeyClientCapabilities: value.Object(nil),
		})
	}
	var tools []value.Value
	if err == nil {
		tools, err = AllTools(meta, call)
	}
	if err != nil {
		return nil, fmt.Errorf("the MCP server did not list its tools: %w", err)
	}
	return tools, nil
}

func await(ctx context.Context, connection mcp.Connection, request *jsonrpc.Request) (*jsonrpc.Response, error) {
	for err := connection.Write(ctx, request); ; {
		if _, isGarbled := errors.AsType[*GarbledError](err); err != nil && !isGarbled {
			return nil, err
		}
		var message jsonrpc.Message
		if message, err = connection.Read(ctx); err == nil {
			if response, isResponse := message.(*jsonrpc.Response); isResponse && response.ID == request.ID {
				return response, nil
			}
		}
	}
}

// AnswerError is a server's refusal of a request.
type AnswerError struct{ *jsonrpc.Response }

func (e AnswerError) Error() string { return e.Response.Error.Error() }

// AllTools reads every page of tools/list. meta is for a stateless server.
func AllTools(meta value.Value, call func(method string, params value.Value) (*jsonrpc.Response, error)) (tools []value.Value, _ error) {
	const maxPages = 1000
	params := value.Object(nil).With("_meta", meta)
	for range maxPages {
		response, err := call("tools/list", params)
		if err != nil {
			return nil, err
		} else if response.Error != nil {
			return nil, AnswerError{response}
		}
		_, page, err := proxying.ParseMended(response.Result)
		if err != nil {
			return nil, err
		}
		for _, tool := range page.Get("tools").Elements() {
			tools = append(tools, tool)
		}
		if page.Get("nextCursor").Str() == "" {
			return tools, nil
		}
		params = params.With("cursor", page.Get("nextCursor"))
	}
	return nil, fmt.Errorf("its list has over %d pages", maxPages)
}
