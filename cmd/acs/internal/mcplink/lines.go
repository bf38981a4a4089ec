package mcplink

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/libacs/libacs/wire/value"
)

// GarbledError is a line that is no message. It keeps nothing of the line but the ids in it.
type GarbledError struct {
	Bytes int
	// IDs are those of the requests that the line may have been meant to answer.
	IDs []jsonrpc.ID
	// Asks is valid if the line seems to be that request.
	Asks jsonrpc.ID
}

func (e *GarbledError) Error() string { return fmt.Sprintf("%d bytes are not an MCP message", e.Bytes) }

var (
	idMember     = regexp.MustCompile(`"id"\s*:\s*("[^"\\]{1,200}"|-?\d{1,19})`)
	answerMember = regexp.MustCompile(`"(result|error)"\s*:`)
)

// decode puts the messages of a line, or of an HTTP body or event, through deliver.
func decode(text []byte, deliver func(jsonrpc.Message)) *GarbledError {
	batch := []json.RawMessage{text}
	isValid := json.Valid(text)
	if isValid && text[0] == '[' {
		batch = nil
		isValid = json.Unmarshal(text, &batch) == nil
	}
	for i := 0; isValid && i < len(batch); i++ {
		message, err := jsonrpc.DecodeMessage(batch[i])
		if isValid = err == nil; isValid {
			deliver(message)
		}
	}
	if isValid {
		return nil
	}
	garbled := &GarbledError{Bytes: len(text)}
	if !bytes.Contains(text, []byte(`"jsonrpc"`)) {
		return garbled
	}
	var ids []jsonrpc.ID
	for _, found := range idMember.FindAllSubmatch(text, -1) {
		id, _ := value.Parse(found[1])
		ids = append(ids, IDOf(id))
	}
	if answerMember.Match(text) {
		garbled.IDs = ids
	} else if len(ids) == 1 && bytes.Contains(text, []byte(`"method"`)) {
		garbled.Asks = ids[0]
	}
	return garbled
}

// Lines is a transport of one message to a line.
type Lines struct {
	Reader  io.Reader
	Writer  io.Writer
	MaxLine int
	// Stall is how long a request may wait to be read before it fails. With zero, a write waits for room instead.
	Stall time.Duration
}

type lines struct {
	Lines
	*Inbox
	queue chan *queued
	// done is closed once nothing more will be written.
	closing, done chan struct{}
	isClosed      atomic.Bool
}

type queued struct {
	text []byte
	// stalled is set for a request, and fails it.
	stalled *time.Timer
	dropped atomic.Bool
}

const (
	// A peer that is far behind holds the other up, or with a Stall is given up.
	waitingLines, stallingLines = 64, 4096
	flushTime                   = time.Second
)

// Connect starts reading and writing.
func (l Lines) Connect(context.Context) (mcp.Connection, error) {
	c := &lines{Lines: l, Inbox: NewInbox(), queue: make(chan *queued, waitingLines), closing: make(chan struct{}), done: make(chan struct{})}
	if l.Stall > 0 {
		c.queue = make(chan *queued, stallingLines)
	}
	go func() { c.End(c.read()) }()
	go c.write()
	return c, nil
}

func (c *lines) read() error {
	scanner := bufio.NewScanner(c.Reader)
	scanner.Buffer(nil, c.MaxLine)
	for scanner.Scan() {
		line := bytes.TrimSpace(bytes.TrimPrefix(scanner.Bytes(), []byte("\ufeff")))
		if len(line) == 0 {
			continue
		}
		if garbled := decode(bytes.Clone(line), func(message jsonrpc.Message) { c.Put(message) }); garbled != nil {
			c.put(arrival{err: garbled})
		}
	}
	if errors.Is(scanner.Err(), bufio.ErrTooLong) {
		return fmt.Errorf("a message is over %d bytes; raise max_snapshot_bytes to read it", c.MaxLine)
	}
	return scanner.Err()
}

func (c *lines) Write(ctx context.Context, message jsonrpc.Message) error {
	text, err := jsonrpc.EncodeMessage(message)
	if err != nil {
		return err
	}
	q := &queued{text: append(text, '\n')}
	if request, isRequest := message.(*jsonrpc.Request); isRequest && request.IsCall() && c.Stall > 0 {
		q.stalled = time.AfterFunc(c.Stall, func() {
			q.dropped.Store(true)
			c.Put(Failed(request.ID, "the MCP server did not read the request within --stall-timeout"))
		})
	}
	if c.Stall > 0 && len(c.queue) == cap(c.queue) {
		c.End(errors.New("it has stopped reading"))
		return nil
	}
	select {
	case c.queue <- q:
	case <-c.done:
	case <-ctx.Done():
		return ctx.Err()
	}
	return nil
}

// write leaves a failure for Read to report.
func (c *lines) write() {
	defer close(c.done)
	for {
		var q *queued
		select {
		case q = <-c.queue:
		case <-c.closing:
			if len(c.queue) == 0 {
				return
			}
			continue
		}
		if q.dropped.Load() {
			continue
		}
		_, err := c.Writer.Write(q.text)
		if q.stalled != nil {
			q.stalled.Stop()
		}
		if err != nil {
			// What it has written already may say why it left.
			time.AfterFunc(flushTime/4, func() { c.End(nil) })
			return
		}
	}
}

// Close gives what is queued a moment to go out.
func (c *lines) Close() error {
	if !c.isClosed.Swap(true) {
		close(c.closing)
	}
	select {
	case <-c.done:
	case <-time.After(flushTime):
	}
	c.End(nil)
	return nil
}
