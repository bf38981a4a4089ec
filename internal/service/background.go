package service

import (
	"context"
	"strconv"
	"strings"
	"sync"

	"github.com/libacs/libacs/wire/value"
)

// finished holds the answers of submitted operations until they are collected. It spans
// runtimes, so that one host thread can wait for all of them.
var finished = struct {
	*sync.Cond
	queues map[string][][]byte
}{sync.NewCond(new(sync.Mutex)), map[string][][]byte{}}

// submit runs an operation on a goroutine, where waiting on the network holds no thread.
func submit(c call, request value.Value) ([]byte, error) {
	queue, name := strings.Clone(request.Get("queue").Str()), strings.Clone(request.Get("operation").Str())
	ticket, hasTicket := request.Get("ticket").AsInt()
	if queue == "" || name == "" || !hasTicket || !request.Get("arguments").Exists() {
		return nil, invalid("submit needs queue, ticket, operation and arguments")
	}
	arguments := []byte(request.Get("arguments").JSON())
	go func() {
		answer := append(strconv.AppendInt([]byte(`{"ticket":`), ticket, 10), `,"answer":`...)
		answer = append(c.Call(context.WithoutCancel(c.ctx), answer, name, arguments), '}')
		finished.L.Lock()
		defer finished.L.Unlock()
		finished.queues[queue] = append(finished.queues[queue], answer)
		finished.Broadcast()
	}()
	return c.reply(nothing)
}

// collect waits for the next answer in a queue, and appends it.
func collect(c call, request value.Value) ([]byte, error) {
	queue := request.Get("queue").Str()
	if queue == "" {
		return nil, invalid("collect needs queue")
	}
	finished.L.Lock()
	defer finished.L.Unlock()
	for len(finished.queues[queue]) == 0 {
		finished.Wait()
	}
	answers := finished.queues[queue]
	c.dst = append(c.dst, answers[0]...)
	answers[0] = nil
	if finished.queues[queue] = answers[1:]; len(answers) == 1 {
		delete(finished.queues, queue)
	}
	return c.dst, nil
}
