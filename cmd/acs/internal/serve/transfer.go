package serve

import (
	"context"
	"io"
	"net/http"
	"slices"
	"strconv"
	"time"
)

const (
	// A body is counted after each piece, so a client holds only what it has sent.
	pieceBytes = 32 << 10
	// A client has the stall timeout to send or to read this much.
	strideBytes = 256 << 10
	// How long the rest of a refused body is read.
	discardTimeout = 5 * time.Second

	maxStreams        = 250
	streamWindowBytes = 64 << 10
)

// http2Config gives a connection a window as large as those of all its streams. With
// less, the unread bodies of waiting requests would stop those that were admitted.
func http2Config(stall time.Duration) *http.HTTP2Config {
	return &http.HTTP2Config{
		MaxConcurrentStreams:          maxStreams,
		MaxReceiveBufferPerStream:     streamWindowBytes,
		MaxReceiveBufferPerConnection: maxStreams * streamWindowBytes,
		// A stream's own deadline cannot end a write to a connection that is not being read.
		WriteByteTimeout: stall,
	}
}

// readBody reads a body in pieces, as the ticket finds room for them. Time spent
// waiting for room does not count against the client.
func readBody(ctx context.Context, w http.ResponseWriter, r *http.Request, t *ticket, limit int64) ([][]byte, error) {
	if r.ContentLength > limit {
		return nil, &http.MaxBytesError{Limit: limit}
	}
	body, whole := http.MaxBytesReader(w, r.Body, limit), r.ContentLength
	if whole < 0 {
		whole = limit
	}
	// Setting a deadline fails only on a closed connection, where reading fails too.
	control := http.NewResponseController(w)
	var (
		pieces [][]byte
		size   int64
		left   time.Duration
	)
	for {
		if size%strideBytes == 0 {
			left = t.gate.stall
		}
		deadline := time.Now().Add(left)
		if end, ok := ctx.Deadline(); ok && end.Before(deadline) {
			deadline = end
		}
		_ = control.SetReadDeadline(deadline)
		piece, err := io.ReadAll(io.LimitReader(body, pieceBytes))
		if err != nil {
			return nil, err
		}
		_ = control.SetReadDeadline(time.Time{})
		pieces, size, left = append(pieces, piece), size+int64(len(piece)), time.Until(deadline)
		if len(piece) < pieceBytes {
			return pieces, t.receive(ctx, size, size)
		}
		if err := t.receive(ctx, size, whole); err != nil {
			return nil, err
		}
	}
}

func writeJSON(w http.ResponseWriter, status int, body []byte) {
	writeHeader(w, status, body)
	// A client that has gone has nothing to act on.
	_, _ = w.Write(append(body, '\n'))
}

// writeHeader announces the body and a line ending.
func writeHeader(w http.ResponseWriter, status int, body []byte) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Content-Length", strconv.Itoa(len(body)+1))
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(status)
}

// writeAnswer drops a client that stops reading, which would keep the answer in memory.
func writeAnswer(w http.ResponseWriter, body []byte, stall time.Duration, end time.Time) {
	writeHeader(w, http.StatusOK, body)
	control := http.NewResponseController(w)
	for stride := range slices.Chunk(body, strideBytes) {
		_ = control.SetWriteDeadline(time.Now().Add(min(stall, time.Until(end))))
		if _, err := w.Write(stride); err != nil {
			return
		}
	}
	_, _ = io.WriteString(w, "\n")
}

// writeRefusal answers a request whose body may still be on its way. Many HTTP/1
// clients read nothing until they have sent it all, and would see only a broken
// connection, so the rest is read and dropped for a short time.
func writeRefusal(w http.ResponseWriter, r *http.Request, status int, body []byte) {
	if r.ProtoMajor > 1 || r.ContentLength == 0 {
		writeJSON(w, status, body)
		return
	}
	control := http.NewResponseController(w)
	_ = control.EnableFullDuplex()
	w.Header().Set("Connection", "close")
	writeJSON(w, status, body)
	_ = control.Flush()
	_ = control.SetReadDeadline(time.Now().Add(discardTimeout))
	_, _ = io.Copy(io.Discard, r.Body)
}
