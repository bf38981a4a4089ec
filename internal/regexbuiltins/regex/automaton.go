package regex

import (
	"regexp/syntax"
	"sync"
	"sync/atomic"
)

// maxAutomatonBytes bounds one automaton. When it is full its states are
// forgotten, which at worst costs one pass over the program for each character.
const maxAutomatonBytes = 4 << 20

// A cell is a transition: the offset of the next state's row, negated if a match
// ends before the character that was read.
type cell = int32

// The first rows are the same in every table. One comparison then tells an
// ordinary transition from a match, an unknown one, the dead state and, if
// wanted, a start state.
const (
	unknownRow = iota
	deadRow
	firstStartRow
	fixedRows = firstStartRow + int(contexts)
)

// A table is read without a lock. A search may go on with one that has been
// replaced, up to its first unknown transition.
type table struct {
	cells  []atomic.Int32
	states []state // by row
	// epoch is shared by the tables in which a row means the same state.
	epoch int
}

// automaton is a deterministic automaton whose states are built when first met.
type automaton struct {
	stepper
	width   cell // of a row
	charge  func(bytes int)
	current atomic.Pointer[table]

	building sync.Mutex
	rows     map[state]int
	bytes    int
}

func newAutomaton(program *syntax.Prog, letters *alphabet, rule matchRule, charge func(int)) *automaton {
	a := &automaton{width: cell(len(letters.samples)), charge: charge, stepper: stepper{
		program:  program,
		letters:  letters,
		rule:     rule,
		anchored: rule == longestFromStart || program.StartCond()&syntax.EmptyBeginText != 0,
	}}
	a.current.Store(a.emptyTable(0))
	return a
}

func (a *automaton) emptyTable(epoch int) *table {
	a.rows, a.bytes = map[state]int{}, 0
	t := a.resized(&table{epoch: epoch}, 2*fixedRows)
	a.row(t, "") // takes up unknownRow
	a.row(t, deadState)
	for seen := range contexts {
		a.row(t, startState(seen))
	}
	return t
}

func (a *automaton) resized(old *table, rows int) *table {
	t := &table{cells: make([]atomic.Int32, rows*int(a.width)), states: make([]state, rows), epoch: old.epoch}
	copy(t.states, old.states)
	for i := range old.cells {
		t.cells[i].Store(old.cells[i].Load())
	}
	a.grow((rows - len(old.states)) * a.rowBytes())
	return t
}

// rowBytes counts a row's cells and its entries in states and rows.
func (a *automaton) rowBytes() int { return 4*int(a.width) + 64 }

func (a *automaton) grow(bytes int) {
	a.bytes += bytes
	a.charge(bytes)
}

// row returns the offset of a state's row, which t must have room for.
func (a *automaton) row(t *table, s state) cell {
	row, known := a.rows[s]
	if !known {
		row = len(a.rows)
		a.rows[s], t.states[row] = row, s
		a.grow(len(s))
	}
	return cell(row) * a.width
}

func (a *automaton) start(neighbour class) cell {
	return (firstStartRow + cell(a.letters.contexts[neighbour])) * a.width
}

// build works out a transition that old lacks. The result is valid in the
// returned table.
func (a *automaton) build(old *table, from cell, read class) (*table, cell) {
	source := old.states[from/a.width]
	target, matched := a.step(source, read)

	a.building.Lock()
	defer a.building.Unlock()
	t := a.current.Load()
	full := len(a.rows)+2 > len(t.states)
	if a.bytes > maxAutomatonBytes || (full && a.bytes+len(t.states)*a.rowBytes() > maxAutomatonBytes) {
		t = a.emptyTable(t.epoch + 1)
	} else if full {
		t = a.resized(t, 2*len(t.states))
	}
	from, next := a.row(t, source), a.row(t, target)
	if matched {
		next = -next
	}
	t.cells[from+cell(read)].Store(next)
	a.current.Store(t)
	return t, next
}
