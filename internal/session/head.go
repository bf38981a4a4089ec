// Package session holds what a host remembers of a conversation, and the stores for it.
//
// A session is a small head, which each commit replaces, and a log that only grows. A
// policy that reads only counters needs the head alone, so its cost does not grow.
package session

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"

	"github.com/libacs/libacs/wire/value"
)

// Version is that of the stored format.
const Version = 1

// Head is a session without its history. The zero Head is a session that has not begun.
// Its maps and slices are shared, and never changed in place.
type Head struct {
	// Revision counts the commits.
	Revision  int64 `json:"revision"`
	StartedMS int64 `json:"started_ms"`

	ToolCalls     int64              `json:"tool_calls"`
	ModelCalls    int64              `json:"model_calls"`
	Tokens        int64              `json:"tokens"`
	TokensUnknown bool               `json:"tokens_unknown,omitempty"`
	Counters      map[string]float64 `json:"counters,omitempty"`
	Labels        []string           `json:"labels,omitempty"`
	// Approvals has, by its id, the hash of each suspension record that is unused.
	Approvals map[string]string `json:"approvals,omitempty"`
	// Spent names the latest approvals that were used without having been held.
	Spent []string `json:"spent,omitempty"`
	// Open names the latest calls whose results a gateway has yet to see.
	Open []string `json:"open,omitempty"`

	// LogBytes and LogChecksum are of the log that belongs to this head. A crash can leave more after it.
	LogBytes    int    `json:"log_bytes"`
	LogChecksum uint32 `json:"log_checksum"`
	// SourceBytes is the share of the log that vouches for values.
	SourceBytes int `json:"source_bytes,omitempty"`
	// Incomplete is set once a call did not fit in the log.
	Incomplete bool `json:"incomplete,omitempty"`
}

// follows reports whether h was made from current. A session that expired and began
// again can reach the same revision, but has another start.
func (h *Head) follows(current *Head) bool {
	return current.Revision == h.Revision-1 && (current.Revision == 0 || current.StartedMS == h.StartedMS)
}

// ErrCorrupt is the cause when what a store holds is not what was written.
var ErrCorrupt = errors.New("the session's stored state is corrupt")

// encode writes the head as one line of JSON, with a checksum that shows a changed digit.
func (h *Head) encode() ([]byte, error) {
	head, err := value.From(h)
	return fmt.Appendf(nil, `{"version":%d,"checksum":%d,"head":%s}`+"\n", Version, crc32.ChecksumIEEE([]byte(head.JSON())), head.JSON()), err
}

func decodeHead(text []byte) (head Head, err error) {
	stored, _ := value.Parse(bytes.TrimSpace(text))
	if version, _ := stored.Get("version").AsInt(); version > Version {
		return head, fmt.Errorf("the session was stored in format %d by a later release, and this one reads %d", version, Version)
	}
	checksum, hasChecksum := stored.Get("checksum").AsInt()
	if !hasChecksum || checksum != int64(crc32.ChecksumIEEE([]byte(stored.Get("head").JSON()))) || stored.Get("head").Decode(&head) != nil || head.Revision < 1 || head.LogBytes < 0 {
		return Head{}, ErrCorrupt
	}
	return head, nil
}

// checkedLog returns the part of a stored log that belongs to the head.
func (h *Head) checkedLog(stored []byte) ([]byte, error) {
	if len(stored) < h.LogBytes || crc32.ChecksumIEEE(stored[:h.LogBytes]) != h.LogChecksum {
		return nil, ErrCorrupt
	}
	return stored[:h.LogBytes], nil
}
