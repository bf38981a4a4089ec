package stream

import (
	"bytes"
	"errors"
	"fmt"
	"iter"
	"strings"
	"unicode/utf8"

	"github.com/libacs/libacs/wire/value"
)

const doneMarker = "[DONE]"

// sseEvent is one server-sent event.
type sseEvent struct {
	name string
	data []byte
}

// sseEvents yields the events of SSE text that have data, and keeps its other lines
// as extras. A last event that lacks its blank line counts, as some clients
// deliver it.
func sseEvents(text []byte, kept *extras) iter.Seq[sseEvent] {
	text = bytes.TrimPrefix(text, []byte("\uFEFF"))
	text = bytes.ReplaceAll(bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n"))
	return func(yield func(sseEvent) bool) {
		var current sseEvent
		for line := range bytes.SplitSeq(append(text, "\n\n"...), []byte("\n")) {
			field, content, _ := bytes.Cut(line, []byte(":"))
			content = bytes.TrimPrefix(content, []byte(" "))
			switch {
			case string(field) == "data":
				current.data = append(append(current.data, content...), '\n')
			case string(field) == "event":
				keepName(kept, current.name)
				current.name = string(content)
			case len(line) > 0:
				kept.keep("sse", value.String(string(line)))
			default:
				if current.data = bytes.Trim(current.data, " \t\n"); len(current.data) == 0 {
					keepName(kept, current.name)
				} else if !yield(current) {
					return
				}
				current = sseEvent{data: current.data[:0]}
			}
		}
	}
}

func keepName(kept *extras, name string) {
	if name != "" {
		kept.keep("sse", value.String("event: "+name))
	}
}

func (r *reader) readSSE(text []byte) error {
	if !utf8.Valid(text) {
		return errors.New("the stream is not valid UTF-8")
	}
	done, failed := false, false
	for next := range sseEvents(text, &r.extras) {
		if done {
			return errors.New("an event follows " + doneMarker)
		}
		if done = string(next.data) == doneMarker; done {
			keepName(&r.extras, next.name)
			continue
		}
		event, err := value.Parse(next.data)
		if err != nil {
			return fmt.Errorf("event %d: %w", r.count+1, err)
		}
		if err := r.add(event); err != nil {
			return err
		}
		if !r.format.typed {
			keepName(&r.extras, next.name)
			failed = !isEmpty(event.Get("error"))
		} else if next.name != event.Get("type").Str() && (next.name != "" || r.format.nameRequired) {
			// A client that goes by the name would read another stream than the one judged.
			return fmt.Errorf("event %d: its SSE name is not its type", r.count)
		}
	}
	if r.count > 0 && !r.format.typed && !done && !failed {
		return errors.New("the stream ends without " + doneMarker)
	}
	return nil
}

func (f format) writeSSE(events []value.Value) string {
	var text strings.Builder
	for _, event := range events {
		if f.typed {
			text.WriteString("event: " + event.Get("type").Str() + "\n")
		}
		text.WriteString("data: " + event.JSON() + "\n\n")
	}
	if !f.typed {
		text.WriteString("data: " + doneMarker + "\n\n")
	}
	return text.String()
}
