package stream

import (
	"crypto/sha256"
	"maps"
	"math"
	"slices"
	"unicode/utf8"

	"github.com/libacs/libacs/internal/fault"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

// Release lets a stream's text go as it is permitted. It is plain data that survives JSON,
// and about as large as the response. Its user calls Add and Step as the stream arrives,
// Permit for each step that a policy lets pass, and at last End and Rest.
type Release struct {
	Reader reader
	Lanes  map[string]*lane
	// Sent has what has left, by the key of each piece, and Events counts it.
	Sent   map[string]sent
	Events int
	// Template has the members that clients need, in case a transform drops them.
	Template value.Value
	// Opened has the output items of the last step.
	Opened value.Value
	// StepBytes is how much to read before the next Add.
	StepBytes int
	// Looked is how many bytes had been read at the last look.
	Looked int
}

type sent struct {
	Bytes  int
	Digest []byte
}

func digestOf(text string) []byte {
	sum := sha256.Sum256([]byte(text))
	return sum[:]
}

// NewRelease starts a stream.
func NewRelease(name wire.StreamFormat) *Release {
	return &Release{Reader: newReader(name), Lanes: map[string]*lane{}, Sent: map[string]sent{}, StepBytes: 1}
}

// Pace is in code points.
type Pace struct {
	Holdback int
	// MinStep is the least growth that is judged.
	MinStep int
}

// Add takes the next stretch of the stream, which may end anywhere.
func (r *Release) Add(body Body, limits Limits) *wire.Error {
	return r.Reader.read(body, limits, false)
}

// Step returns the response so far if it is time to judge it, and else an absent value.
func (r *Release) Step(pace Pace) (value.Value, *wire.Error) {
	response, closed, failure := r.Reader.soFar()
	if failure != nil {
		return value.Value{}, failure
	}
	// What cannot be spelt yet has no texts, and the final verdict says why.
	pieces, _ := formatOf(r.Reader.Format).pieces(response, value.Value{}, layout{apart: true})
	lanes := textsByLane(pieces)
	maps.DeleteFunc(r.Lanes, func(name string, _ *lane) bool { return lanes[name] == nil })
	due := r.isDue(lanes, pace.MinStep)
	// Only a nesting that no event can have would fail.
	gathered, _ := value.From(&r.Reader)
	if r.StepBytes = max(r.StepBytes, gathered.Size()/stateShare, 1); !due || !r.advanceCuts(lanes, closed, pace.Holdback) {
		return value.Value{}, nil
	}
	for name, texts := range lanes {
		r.Lanes[name].Original = joinTexts(texts)
	}
	r.remember(response)
	return response, nil
}

func (r *Release) remember(response value.Value) {
	template := members{}
	for _, name := range formatOf(r.Reader.Format).envelope {
		template[name] = response.Get(name)
	}
	r.Template = value.Object(template)
}

func textsByLane(pieces []piece) map[string][]piece {
	lanes := map[string][]piece{}
	for _, p := range pieces {
		if p.kind == barrier {
			break
		}
		if p.kind == textual {
			lanes[p.lane] = append(lanes[p.lane], p)
		}
	}
	return lanes
}

const (
	// A step waits for a text to grow by this share of itself, and by the second share of all
	// texts. So the cost is linear, and an answer does not crawl after long reasoning.
	textShare, totalShare = 16, 64
	// A look costs as much as all that has been gathered, text or not, so it waits for this share of that.
	stateShare = 32
	// A host holds no more of the stream than this share of the text.
	batchShare = 2
	// An event with one token has about this many bytes for each code point.
	maxBytesPerCodePoint = 64
	// BatchBytes is how much of a stream a host may always hold.
	BatchBytes = 64 << 10
)

// isDue also estimates how many bytes will bring the next step, since a host cannot see the text.
func (r *Release) isDue(lanes map[string][]piece, minStep int) (due bool) {
	total, gained, steps := 0, 0, map[*lane]int{}
	for name, texts := range lanes {
		if r.Lanes[name] == nil {
			r.Lanes[name] = new(lane)
		}
		l, size, last := r.Lanes[name], 0, 0
		for _, p := range texts {
			last = utf8.RuneCountInString(p.text)
			size += last
		}
		if size > l.Size {
			gained, steps[l] = gained+size-l.Size, last/textShare
		}
		total, l.Size = total+size, size
	}
	for l := range steps {
		steps[l] = max(steps[l], total/totalShare, minStep, 1)
		due = due || l.Size-l.Judged >= steps[l]
	}
	if due {
		for _, l := range r.Lanes {
			l.Judged = l.Size
		}
	}
	read := r.Reader.Bytes - r.Looked
	if r.Looked = r.Reader.Bytes; gained == 0 {
		r.StepBytes = 0
		return false
	}
	missing := math.MaxInt32
	for l, step := range steps {
		missing = min(missing, step-(l.Size-l.Judged))
	}
	r.StepBytes = min(missing*min(read/gained, maxBytesPerCodePoint), max(total/batchShare, BatchBytes))
	return due
}

// IdleBytes takes the place of StepBytes once there will be no more steps.
func (r *Release) IdleBytes() int { return max(r.Reader.Bytes/stateShare, BatchBytes) }

// advanceCuts reports whether more could leave than at the last step.
func (r *Release) advanceCuts(lanes map[string][]piece, closed map[string]bool, holdback int) (advanced bool) {
	for name, texts := range lanes {
		cut := cutOf(texts, closed, holdback)
		advanced, r.Lanes[name].Cut = advanced || cut > r.Lanes[name].Cut, cut
	}
	// Reasoning that the provider has ended cannot grow, and its end must come before the answer.
	if reasoning, answer := r.Lanes[reasoningLane], r.Lanes[answerLane]; reasoning != nil {
		reasoning.IsWhole = answer != nil && answer.Cut > 0 && !slices.ContainsFunc(lanes[reasoningLane], func(p piece) bool { return !closed[p.key] })
	}
	return advanced
}

// Permit takes the response of a step as the policy left it, and returns what may leave.
func (r *Release) Permit(permitted value.Value) (Body, *wire.Error) {
	f := formatOf(r.Reader.Format)
	// A response of another shape releases nothing, and the final verdict decides.
	pieces, _ := f.pieces(permitted, r.Template, layout{apart: true})
	if failure := r.checkSent(pieces); failure != nil {
		return Body{}, failure
	}
	r.Opened = openedItems(permitted)
	lanes, room := textsByLane(pieces), map[string]int{}
	for name, l := range r.Lanes {
		room[name] = l.permit(joinTexts(lanes[name]))
	}
	var events []value.Value
	// Openers and seals leave only with a text that follows them.
	var waiting []piece
	isComplete := false
	for _, p := range pieces {
		switch {
		case p.kind == barrier:
			return r.write(events, false), nil
		case p.kind == opener || p.kind == seal && isComplete:
			waiting = append(waiting, p)
		case p.kind == textual:
			length := min(len(p.text), room[p.lane])
			room[p.lane] -= length
			isComplete = room[p.lane] > 0 || length == len(p.text) && r.Lanes[p.lane] != nil && r.Lanes[p.lane].IsWhole
			if p.text = p.text[:length]; length > r.Sent[p.key].Bytes {
				events, waiting = r.send(events, append(waiting, p)), nil
			}
			if p.lane == answerLane && !isComplete {
				return r.write(events, false), nil
			}
		}
	}
	return r.write(events, false), nil
}

// send appends what has not left of each piece.
func (r *Release) send(events []value.Value, pieces []piece) []value.Value {
	for _, p := range pieces {
		if earlier, hasLeft := r.Sent[p.key]; !hasLeft || p.kind == textual {
			events = p.appendFrom(events, earlier.Bytes)
		}
		if p.key != "" {
			r.Sent[p.key] = sent{len(p.text), digestOf(p.text)}
		}
	}
	return events
}

func (r *Release) write(events []value.Value, isEnd bool) Body {
	r.Events += len(events)
	return formatOf(r.Reader.Format).write(events, r.Events-len(events), r.Reader.AsEvents, isEnd)
}

// checkSent requires that the pieces begin with all that has left.
func (r *Release) checkSent(pieces []piece) *wire.Error {
	kept := 0
	for _, p := range pieces {
		earlier, hasLeft := r.Sent[p.key]
		if p.kind == textual {
			p.text = p.text[:min(earlier.Bytes, len(p.text))]
		}
		if hasLeft && slices.Equal(digestOf(p.text), earlier.Digest) {
			kept++
		}
	}
	if kept < len(r.Sent) {
		return errTakenBack
	}
	return nil
}

var errTakenBack = fault.New(wire.StreamingUnsupported,
	"the permitted response no longer begins with what was released; raise stream_holdback to cover the policy's longest match, or release this stream whole")

// End takes the last stretch of the stream, and returns the whole response.
func (r *Release) End(body Body, limits Limits) (value.Value, *wire.Error) {
	response, failure := r.Reader.end(body, limits)
	r.remember(response)
	r.Reader, r.Lanes = reader{Format: r.Reader.Format, AsEvents: r.Reader.AsEvents}, nil
	return response, failure
}

// Rest takes the response that the final verdict permitted, and returns what has not left of it.
func (r *Release) Rest(permitted value.Value) (Body, *wire.Error) {
	pieces, failure := formatOf(r.Reader.Format).pieces(permitted, r.Template, layout{true, r.Opened, r.Reader.Messages.inputs()})
	if failure == nil {
		failure = r.checkSent(pieces)
	}
	if failure != nil {
		return Body{}, failure
	}
	return r.write(r.send(nil, pieces), true), nil
}
