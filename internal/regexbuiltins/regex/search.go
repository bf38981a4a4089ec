package regex

import "sync/atomic"

// Work is counted in bytes read by the automaton.
const (
	pollInterval = 1 << 16
	matchCost    = 64
	buildCost    = 1024
)

// search is the state of one pass over a text.
type search struct {
	re       *Regexp
	text     string
	cancel   Canceller
	anyMatch bool // stop at the first sign of a match
	work     int
	// wasted is what the prefilter has cost so far, less what it has saved.
	wasted int
	// deadEnds has the points from which looking for a longer match was in vain.
	// Without them, listing the matches of `a*b|a` in "aaa…" is quadratic.
	deadEnds map[checkpoint]struct{}
	passed   []checkpoint
}

type checkpoint struct {
	at, epoch int
	row       cell
}

const (
	checkpointSpacing = 128
	maxDeadEnds       = 1 << 20
	// A use of the prefilter costs about as much as reading this many bytes.
	filterCost     = 12
	maxFilterWaste = 64 * filterCost
)

// spend counts work, and reports whether the search is cancelled.
func (s *search) spend(work int) bool {
	if s.work += work; s.work < pollInterval {
		return false
	}
	if s.cancel != nil && s.cancel.Cancelled() {
		return true
	}
	s.work = 0
	return false
}

// run follows transitions from row while they are over floor. It is the inner loop.
func run(cells []atomic.Int32, classes *[256]class, text string, at int, row, floor cell) (int, cell) {
	for ; at < len(text); at++ {
		next := cells[uint32(row)+uint32(classes[text[at]])].Load()
		if next <= floor {
			break
		}
		row = next
	}
	return at, row
}

// advance takes one transition of any kind.
func (s *search) advance(a *automaton, t *table, row cell, read class) (_ *table, next cell, matched bool) {
	if next = t.cells[row+cell(read)].Load(); next == unknownRow {
		s.work += buildCost
		t, next = a.build(t, row, read)
	}
	return t, max(next, -next), next < 0
}

// matchEnd returns the end of the leftmost match at or after from, else -1.
func (s *search) matchEnd(from int) int {
	a, text := s.re.forward, s.text
	t, letters := a.current.Load(), a.letters
	dead, lastStart := deadRow*a.width, cell(fixedRows-1)*a.width
	previous, _ := letters.before(text, from)
	at, row := from, a.start(previous)
	for hit := -1; ; {
		floor, limit := dead, at+pollInterval
		if s.re.filter != nil && s.wasted < maxFilterWaste {
			// In a start state no match is under way, so text can be skipped.
			if at > hit && row <= lastStart {
				var start int
				if start, hit = s.re.filter.next(text, at); hit < 0 {
					return -1
				}
				s.wasted += filterCost - (start - at)
				previous, _ = letters.before(text, start)
				at, row = start, a.start(previous)
			}
			if at > hit {
				floor = lastStart
			} else {
				limit = min(hit, at+pollInterval)
			}
		}
		began := at
		at, row = run(t.cells, &letters.ofByte, text[:min(limit, len(text))], at, row, floor)
		read, size := letters.after(text, at)
		var matched bool
		if t, row, matched = s.advance(a, t, row, read); matched {
			return s.extend(t, row, at, at+size)
		}
		if at += size; row == dead || s.spend(at-began) {
			return -1
		}
	}
}

// extend goes on from a match that ends at end, for as long as a thread that
// outranks it lives.
func (s *search) extend(t *table, row cell, end, at int) int {
	a := s.re.forward
	s.passed = s.passed[:0]
	for row != deadRow*a.width && !s.anyMatch {
		read, size := a.letters.after(s.text, at)
		var matched bool
		if t, row, matched = s.advance(a, t, row, read); matched {
			end, s.passed = at, s.passed[:0]
		}
		if at += size; s.spend(size) {
			return -1
		}
		if at%checkpointSpacing < size && !matched {
			here := checkpoint{at, t.epoch, row}
			if _, known := s.deadEnds[here]; known {
				break
			}
			s.passed = append(s.passed, here)
		}
	}
	if len(s.passed) > 0 && (s.deadEnds == nil || len(s.deadEnds) > maxDeadEnds) {
		s.deadEnds = map[checkpoint]struct{}{}
	}
	for _, point := range s.passed {
		s.deadEnds[point] = struct{}{}
	}
	return end
}

// matchStart returns the earliest start, at or after from, of a match that ends at end.
func (s *search) matchStart(from, end int) int {
	if s.re.forward.anchored || from == end {
		return from
	}
	a := s.re.backward()
	following, _ := a.letters.after(s.text, end)
	t, row, start := a.current.Load(), a.start(following), end
	for at := end; at >= from && row != deadRow*a.width; {
		read, size := a.letters.before(s.text, at)
		var matched bool
		if t, row, matched = s.advance(a, t, row, read); matched {
			start = at
		}
		if at -= size; s.spend(size) {
			break
		}
	}
	return start
}
