package mcplink

import (
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// Clients give a server about two seconds to exit before they signal it.
const exitGrace = time.Second

// Child is the transport to a server that is started for each connection.
type Child struct {
	Command []string
	Stderr  io.Writer
	MaxLine int
	Stall   time.Duration
}

// Connect starts the server. Only closing the connection ends it, so that it can finish its answers.
func (c Child) Connect(ctx context.Context) (mcp.Connection, error) {
	stdout, serversEnd, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer serversEnd.Close()
	running, terminate := context.WithCancel(context.WithoutCancel(ctx))
	server := exec.CommandContext(running, c.Command[0], c.Command[1:]...)
	server.Stdout, server.Stderr, server.WaitDelay = serversEnd, c.Stderr, exitGrace
	server.Cancel = func() error { return server.Process.Signal(syscall.SIGTERM) }
	stdin, err := server.StdinPipe()
	if err == nil {
		err = server.Start()
	}
	if err != nil {
		terminate()
		return nil, errors.Join(err, stdout.Close())
	}
	link := &child{stdin: stdin, terminate: terminate, exited: make(chan struct{})}
	go func() {
		link.exitErr = server.Wait()
		close(link.exited)
		// A process that the server started can keep the pipe open.
		time.AfterFunc(exitGrace/2, func() {
			link.hasHungUp.Store(true)
			_ = stdout.Close()
		})
	}()
	link.stdout = stdout
	link.Connection, err = Lines{Reader: (*childOutput)(link), Writer: stdin, MaxLine: c.MaxLine, Stall: c.Stall}.Connect(ctx)
	return link, err
}

type child struct {
	mcp.Connection
	stdin     io.Closer
	stdout    io.Reader
	terminate context.CancelFunc
	exited    chan struct{}
	exitErr   error
	hasHungUp atomic.Bool
}

type childOutput child

func (o *childOutput) Read(into []byte) (int, error) {
	size, err := o.stdout.Read(into)
	if err != nil && o.hasHungUp.Load() {
		err = io.EOF
	}
	return size, err
}

// Close waits for the server to exit. One that lingers gets SIGTERM, and is then killed.
func (c *child) Close() error {
	defer c.terminate()
	defer time.AfterFunc(exitGrace, c.terminate).Stop()
	// The exit status says more than a pipe that is already closed.
	_, _ = c.Connection.Close(), c.stdin.Close()
	<-c.exited
	if errors.Is(c.exitErr, exec.ErrWaitDelay) {
		return nil
	}
	return c.exitErr
}
