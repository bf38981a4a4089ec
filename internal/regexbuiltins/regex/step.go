package regex

import (
	"regexp/syntax"
	"slices"
	"sync"
)

// A state is a header byte, then two bytes for each instruction at which a
// thread waits, in order of priority. The header is the context of the last
// character, plus seeking.
type state string

// seeking means that a new thread starts here, with the lowest priority.
const seeking = 0x80

const deadState state = "\x00"

func startState(seen context) state { return state([]byte{byte(seen) | seeking}) }

type matchRule bool

const (
	// leftmostFirst is the rule of package regexp: a match ends the threads that
	// it outranks.
	leftmostFirst    matchRule = false
	longestFromStart matchRule = true
)

// stepper runs all of a program's threads over one character.
type stepper struct {
	program  *syntax.Prog
	letters  *alphabet
	rule     matchRule
	anchored bool // threads start at the first character only
}

type scratch struct {
	marks   []uint8 // by instruction
	pending []uint32
	next    []byte
}

const visited, queued = 1, 2

var scratches = sync.Pool{New: func() any { return &scratch{} }}

// step returns the state after a character, and whether a match ends before it.
// Assertions wait until now because they look at that character.
func (p *stepper) step(from state, read class) (to state, matched bool) {
	work := scratches.Get().(*scratch)
	defer scratches.Put(work)
	marks, pending, next := work.marks[:0], work.pending[:0], work.next[:0]
	marks = append(marks, make([]uint8, len(p.program.Inst))...)
	next = append(next, byte(p.letters.contexts[read]))
	if from[0]&seeking != 0 {
		pending = append(pending, uint32(p.program.Start))
	}
	for i := len(from) - 2; i > 0; i -= 2 {
		pending = append(pending, uint32(from[i])<<8|uint32(from[i+1]))
	}
	char := p.letters.samples[read]
	holds := syntax.EmptyOpContext(contextSamples[from[0]&^seeking], char)
	for len(pending) > 0 && (!matched || p.rule == longestFromStart) {
		at := pending[len(pending)-1]
		if pending = pending[:len(pending)-1]; marks[at]&visited != 0 {
			continue
		}
		marks[at] |= visited
		switch inst := &p.program.Inst[at]; inst.Op {
		case syntax.InstAlt, syntax.InstAltMatch:
			pending = append(pending, inst.Arg, inst.Out)
		case syntax.InstCapture, syntax.InstNop:
			pending = append(pending, inst.Out)
		case syntax.InstEmptyWidth:
			if syntax.EmptyOp(inst.Arg)&^holds == 0 {
				pending = append(pending, inst.Out)
			}
		case syntax.InstMatch:
			matched = true
		case syntax.InstRune, syntax.InstRune1, syntax.InstRuneAny, syntax.InstRuneAnyNotNL:
			if marks[inst.Out]&queued == 0 && read != endOfText && inst.MatchRune(char) {
				marks[inst.Out] |= queued
				next = append(next, byte(inst.Out>>8), byte(inst.Out))
			}
		}
	}
	*work = scratch{marks, pending, next}
	if from[0]&seeking != 0 && !matched && !p.anchored && read != endOfText {
		next[0] |= seeking
	} else if len(next) == 1 {
		return deadState, matched
	}
	return state(next), matched
}

var mirroredOps = map[syntax.Op]syntax.Op{
	syntax.OpBeginLine: syntax.OpEndLine, syntax.OpEndLine: syntax.OpBeginLine,
	syntax.OpBeginText: syntax.OpEndText, syntax.OpEndText: syntax.OpBeginText,
}

// mirror returns a tree that matches the reverse of each text that tree matches.
func mirror(tree *syntax.Regexp) *syntax.Regexp {
	mirrored := *tree
	mirrored.Sub = make([]*syntax.Regexp, len(tree.Sub))
	for i, sub := range tree.Sub {
		mirrored.Sub[len(tree.Sub)-1-i] = mirror(sub)
	}
	if op, ok := mirroredOps[tree.Op]; ok {
		mirrored.Op = op
	}
	if tree.Op == syntax.OpLiteral {
		mirrored.Rune = slices.Clone(tree.Rune)
		slices.Reverse(mirrored.Rune)
	}
	return &mirrored
}
