package mcpproxy

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os/exec"
	"slices"
	"syscall"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// Clients give a server about two seconds to exit before they signal it.
const serverExitGrace = time.Second

// child is the transport to a server that the proxy starts. Unlike
// mcp.CommandTransport, it outlives a banner or a stray print on the server's
// standard output, as the Python and TypeScript clients do.
type child struct {
	command []string
	stderr  io.Writer
	maxLine int
	log     *slog.Logger
}

func (c child) Connect(ctx context.Context) (mcp.Connection, error) {
	// Only closing the connection ends the server, so that it can finish its answers.
	running, terminate := context.WithCancel(context.WithoutCancel(ctx))
	server := exec.CommandContext(running, c.command[0], c.command[1:]...)
	server.Stderr, server.WaitDelay = c.stderr, serverExitGrace
	server.Cancel = func() error { return server.Process.Signal(syscall.SIGTERM) }
	stdin, stdout, err := startPiped(server)
	if err != nil {
		terminate()
		return nil, err
	}
	messages, kept := io.Pipe()
	go func() { kept.CloseWithError(c.copyMessages(kept, stdout)) }()
	transport := mcp.IOTransport{Reader: messages, Writer: serverInput{stdin, server, terminate}, MaxLineLength: -1}
	return transport.Connect(ctx)
}

func startPiped(server *exec.Cmd) (stdin io.WriteCloser, stdout io.Reader, err error) {
	if stdin, err = server.StdinPipe(); err != nil {
		return nil, nil, err
	}
	if stdout, err = server.StdoutPipe(); err != nil {
		return nil, nil, err
	}
	return stdin, stdout, server.Start()
}

// copyMessages does not log a dropped line or why it does not decode: both can hold a tool's data.
func (c child) copyMessages(to io.Writer, from io.Reader) error {
	lines := bufio.NewScanner(from)
	lines.Buffer(nil, c.maxLine)
	for lines.Scan() {
		line := bytes.TrimSpace(lines.Bytes())
		if len(line) == 0 {
			continue
		}
		if _, err := jsonrpc.DecodeMessage(line); err != nil || !json.Valid(line) {
			c.log.Warn("dropped a line of the server's standard output that is not an MCP message", "bytes", len(line))
		} else if _, err := to.Write(append(slices.Clip(line), '\n')); err != nil {
			return err
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return fmt.Errorf("a message is over %d bytes; raise max_snapshot_bytes to read it", c.maxLine)
	}
	return lines.Err()
}

type serverInput struct {
	io.WriteCloser
	server    *exec.Cmd
	terminate context.CancelFunc
}

// Close waits for the server to exit. One that lingers gets SIGTERM, and is then killed.
func (s serverInput) Close() error {
	defer s.terminate()
	defer time.AfterFunc(serverExitGrace, s.terminate).Stop()
	// The exit status says more than a pipe that is already closed.
	_ = s.WriteCloser.Close()
	return s.server.Wait()
}
