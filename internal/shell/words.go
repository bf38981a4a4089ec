package shell

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
)

// substituted starts the name of the file that a process substitution stands for.
const substituted = "/dev/fd/"

// expansion has no way to read a folder, so wildcards stay as they are.
func (r *reader) expansion(s scope, at setting) *expand.Config {
	at.redirects = nil
	return &expand.Config{
		Env: s,
		CmdSubst: func(out io.Writer, inner *syntax.CmdSubst) error {
			printed := r.statements(inner.Stmts, s, at).printed
			// $(<file) prints the file.
			if len(inner.Stmts) == 1 && inner.Stmts[0].Cmd == nil {
				printed = unknownOutput
			}
			_, err := io.WriteString(out, printed)
			return err
		},
		ProcSubst: func(inner *syntax.ProcSubst) (string, error) {
			at := at
			if inner.Op == syntax.CmdOut {
				at.stdin = stream{text: unknownOutput}
			}
			printed := r.statements(inner.Stmts, s, at).printed
			name := fmt.Sprint(substituted, 63+len(r.contents))
			r.contents[name] = printed
			return name, nil
		},
	}
}

// fields returns the words as a program gets them.
func (r *reader) fields(s *scope, at setting, words ...*syntax.Word) (fields []string) {
	for _, word := range words {
		settled := &syntax.Word{Parts: r.settled(word.Parts, s, at)}
		for field, err := range expand.FieldsSeq(r.expansion(*s, at), settled) {
			if err != nil {
				r.cannotRead(ParseError, at)
				field = unknownOutput
			}
			if fields = append(fields, field); !r.spend(len(field) + 32) {
				return fields
			}
		}
	}
	return fields
}

func (r *reader) expanded(how func(*expand.Config, *syntax.Word) (string, error), word *syntax.Word, s *scope, at setting) string {
	if word == nil {
		return ""
	}
	settled := &syntax.Word{Parts: r.settled(word.Parts, s, at)}
	text, err := how(r.expansion(*s, at), settled)
	if err != nil {
		r.cannotRead(ParseError, at)
	}
	if !r.spend(len(text)) || err != nil {
		return unknownOutput
	}
	return text
}

// settled puts a mark in place of each part whose expansion would lose one, or could not be right.
func (r *reader) settled(parts []syntax.WordPart, s *scope, at setting) (settled []syntax.WordPart) {
	for _, part := range parts {
		switch original := part.(type) {
		case *syntax.DblQuoted:
			part = &syntax.DblQuoted{Parts: r.settled(original.Parts, s, at)}
		case *syntax.ExtGlob:
			if part = (&syntax.Lit{Value: "*"}); strings.ContainsAny(original.Pattern.Value, "$`") {
				r.cannotRead(ParseError, at)
			}
		case *syntax.ArithmExp:
			*s, part = r.substitutions(original, *s, at), &syntax.SglQuoted{Value: someNumber}
		case *syntax.ParamExp:
			settled = append(settled, r.parameter(original, s, at)...)
			continue
		}
		settled = append(settled, part)
	}
	return settled
}

func (r *reader) parameter(p *syntax.ParamExp, s *scope, at setting) []syntax.WordPart {
	index, _ := p.Index.(*syntax.Word)
	isPlain := !p.Excl && !p.Length && p.Slice == nil && p.Names == 0 && p.Param != nil
	if isPlain && p.Exp == nil && p.Repl == nil && (p.Index == nil || index != nil && among("@ *", index.Lit())) {
		return []syntax.WordPart{p}
	}
	if isPlain && p.Index == nil && !hasExpansions(p) && (p.Exp == nil || !among("= := @", p.Exp.Op.String())) {
		switch held := s.Get(p.Param.Value).String(); {
		case isExact(held):
			return []syntax.WordPart{p}
		case !strings.Contains(held, unknownMark) && p.Repl == nil:
			return []syntax.WordPart{p, &syntax.SglQuoted{Value: roughMark}}
		}
	}
	*s = r.substitutions(p, *s, at)
	if p.Length {
		return []syntax.WordPart{&syntax.SglQuoted{Value: someNumber}}
	}
	shown := "${...}"
	if p.Param != nil {
		shown = "$" + p.Param.Value
	}
	// A default is the likeliest value, and rules on names should see it as one.
	if p.Exp != nil && p.Exp.Word != nil && among("- :- = :=", p.Exp.Op.String()) {
		shown += p.Exp.Op.String() + "./"
		for _, part := range p.Exp.Word.Parts {
			if text, isText := part.(*syntax.Lit); isText {
				shown += text.Value
			}
		}
	}
	return []syntax.WordPart{&syntax.SglQuoted{Value: unknownMark + shown}}
}

func hasExpansions(p *syntax.ParamExp) (found bool) {
	syntax.Walk(p, func(node syntax.Node) bool {
		switch node.(type) {
		case *syntax.ParamExp, *syntax.CmdSubst, *syntax.ProcSubst, *syntax.ArithmExp:
			found = found || node != p
		}
		return !found
	})
	return found
}

// hiddenCommand is text that Bash runs when it takes it for a number or a variable's name.
var hiddenCommand = lazyPattern("\\w\\[[^]]*(?:\\$\\(|`)")

// substitutions reads the commands inside a node whose own value does not matter, and forgets what it assigns.
func (r *reader) substitutions(node syntax.Node, s scope, at setting) scope {
	counted := func(target syntax.ArithmExpr) {
		if name, isName := target.(*syntax.Word); isName {
			s = s.with(name.Lit(), scalar(someNumber))
		}
	}
	at.redirects = nil
	syntax.Walk(node, func(node syntax.Node) bool {
		switch node := node.(type) {
		case *syntax.CmdSubst:
			r.statements(node.Stmts, s, at)
			return false
		case *syntax.ProcSubst:
			r.statements(node.Stmts, s, at)
			return false
		case *syntax.SglQuoted:
			r.checkHidden(node.Value, at)
		case *syntax.UnaryArithm:
			if among("++ --", node.Op.String()) {
				counted(node.X)
			}
		case *syntax.BinaryArithm:
			if operator := node.Op.String(); strings.HasSuffix(operator, "=") && !among("== != <= >=", operator) {
				counted(node.X)
			}
		case *syntax.ParamExp:
			if node.Exp != nil && node.Param != nil && among("= :=", node.Exp.Op.String()) {
				s = s.without(node.Param.Value)
			} else if node.Exp != nil && node.Exp.Op == syntax.OtherParamOps && node.Exp.Word.Lit() == "P" {
				r.cannotRead(Eval, at)
			}
		}
		return r.spend(8)
	})
	return s
}

func (r *reader) checkHidden(text string, at setting) {
	if strings.Contains(text, "[") && hiddenCommand().MatchString(text) {
		r.cannotRead(Eval, at)
	}
}

// assigned returns the scope after one assignment.
func (r *reader) assigned(assign *syntax.Assign, s scope, at setting) scope {
	name := assign.Name.Value
	if assign.Array != nil && !assign.Append && !slices.ContainsFunc(assign.Array.Elems, func(e *syntax.ArrayElem) bool { return e.Index != nil }) {
		elements := []string{}
		for _, element := range assign.Array.Elems {
			elements = append(elements, r.fields(&s, at, element.Value)...)
		}
		return s.with(name, list(elements))
	}
	if assign.Array != nil || assign.Index != nil {
		return r.substitutions(assign, s, at).without(name)
	}
	text := r.expanded(expand.AssignValue, assign.Value, &s, at)
	if assign.Append {
		text = s.Get(name).String() + text
		r.spend(len(text))
	}
	r.checkAssigned(name, text, s, at)
	return s.with(name, scalar(text))
}

// checkAssigned reads the value of a variable that programs run as a command.
func (r *reader) checkAssigned(name, text string, s scope, at setting) {
	r.checkHidden(text, at)
	if among("PAGER EDITOR VISUAL GIT_PAGER GIT_EDITOR GIT_SEQUENCE_EDITOR GIT_SSH_COMMAND GIT_EXTERNAL_DIFF GIT_ASKPASS LESSOPEN PROMPT_COMMAND", name) {
		if !isExact(text) {
			r.cannotRead(ComputedCode, at)
		}
		r.script(text, s.child(nil), at)
	}
}

// declaration reads export, local, declare and their like.
func (r *reader) declaration(clause *syntax.DeclClause, s scope, at setting) scope {
	var args []string
	// An option such as -n or -u changes what an assignment means.
	changesValues := false
	for _, assign := range clause.Args {
		if assign.Name == nil {
			for _, word := range r.fields(&s, at, assign.Value) {
				r.checkHidden(word, at)
				if name, _, _ := strings.Cut(word, "="); !strings.HasPrefix(word, "-") {
					s = s.without(name)
				} else if changesValues = changesValues || strings.Trim(word, "-xrgafp") != ""; strings.Contains(word, "n") && clause.Variant.Value != "export" {
					r.cannotRead(Eval, at)
				}
				args = append(args, word)
			}
			continue
		}
		name := assign.Name.Value
		if assign.Naked {
			if args = append(args, name); clause.Variant.Value != "export" {
				s = s.without(name)
			}
			continue
		}
		s = r.assigned(assign, s, at)
		if args = append(args, name+"="+s.Get(name).String()); changesValues {
			s = s.without(name)
		}
	}
	// Its outcome would forget what was just assigned.
	r.start(append([]string{clause.Variant.Value}, args...), nil, s, at)
	return s
}

// Braces returns the words that a pattern such as *.{a,b} stands for, or nothing if they are too many.
func Braces(pattern string) (words []string) {
	word := &syntax.Word{Parts: []syntax.WordPart{&syntax.Lit{Value: pattern}}}
	for field, err := range expand.FieldsSeq(&expand.Config{Env: scope{}}, word) {
		if words = append(words, field); err != nil || len(words) > maxRounds {
			return nil
		}
	}
	return words
}
