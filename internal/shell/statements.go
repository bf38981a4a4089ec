package shell

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// reader goes through a script once, down every branch.
type reader struct {
	Script
	work int
	// contents has the text of the files that the script itself writes, and links where its links lead.
	contents, links map[string]string
	functions       map[string][]*function
	hasDownloads    bool
	// exists says what is on the disk. Made has the folders that the script adds, and hasRemoved that it takes some away.
	exists     func(path string) bool
	made       map[string]bool
	hasRemoved bool
}

type function struct {
	body     *syntax.Stmt
	isCalled bool
}

// stream is what a command reads or prints.
type stream struct {
	text string
	from []string
	// file is set if it comes straight from one.
	file string
	// filesBefore is how many files had been touched when the pipeline began, if it comes from one.
	filesBefore *int
}

// setting is what a command gets from the constructs around it.
type setting struct {
	stdin     stream
	through   []string
	redirects []Redirect
	depth     int
}

// outcome has the scope after a success and after a failure, and what was printed.
type outcome struct {
	succeeded, failed scope
	printed           string
}

func (o outcome) either() scope { return merged(o.succeeded, o.failed) }

func leaving(s scope, printed string) outcome { return outcome{s, s, printed} }

func (r *reader) spend(work int) bool {
	r.work += work
	return r.work <= maxWork
}

func (r *reader) cannotRead(why Unknown, at setting) {
	command := r.newCommand(at)
	command.Unknown = why
	r.Commands = append(r.Commands, command)
}

func (r *reader) script(text string, s scope, at setting) outcome {
	if at.depth++; len(text) > maxScriptBytes || at.depth > maxDepth || !r.spend(len(text)) {
		r.cannotRead(TooComplex, at)
		return leaving(s, unknownOutput)
	}
	// Bash runs the lines that come before a mistake.
	var statements []*syntax.Stmt
	for statement, err := range syntax.NewParser().StmtsSeq(strings.NewReader(text)) {
		if err != nil {
			r.cannotRead(ParseError, at)
			break
		}
		statements = append(statements, statement)
	}
	return r.statements(statements, s, at)
}

func (r *reader) statements(statements []*syntax.Stmt, s scope, at setting) outcome {
	last := leaving(s, "")
	var printed strings.Builder
	for _, statement := range statements {
		last = r.statement(statement, last.either(), at)
		printed.WriteString(last.printed)
	}
	last.printed = printed.String()
	return last
}

func (r *reader) statement(statement *syntax.Stmt, s scope, at setting) outcome {
	if !r.spend(stepWork + 8*len(s.variables)) {
		return leaving(s, unknownOutput)
	}
	result := r.redirected(statement, s, at)
	r.spend(len(result.printed))
	if statement.Negated {
		result.succeeded, result.failed = result.failed, result.succeeded
	}
	if statement.Background {
		return leaving(s, result.printed)
	}
	return result
}

func (r *reader) command(command syntax.Command, s scope, at setting) outcome {
	switch command := command.(type) {
	case *syntax.CallExpr:
		return r.simple(command, s, at)
	case *syntax.DeclClause:
		return leaving(r.declaration(command, s, at), "")
	case *syntax.BinaryCmd:
		return r.binary(command, s, at)
	case *syntax.Block:
		return r.statements(command.Stmts, s, at)
	case *syntax.Subshell:
		return leaving(s, r.statements(command.Stmts, s, at).printed)
	case *syntax.IfClause:
		condition := r.statements(command.Cond, s, at)
		after := r.statements(command.Then, condition.succeeded, at).either()
		if command.Else != nil {
			condition.failed = r.command(command.Else, condition.failed, at).either()
		} else if len(command.Cond) == 0 {
			condition.failed = after
		}
		s = merged(after, condition.failed)
	case *syntax.CaseClause:
		s = r.substitutions(command.Word, s, at)
		before := s
		for _, item := range command.Items {
			for _, pattern := range item.Patterns {
				before = r.substitutions(pattern, before, at)
			}
			if s = merged(s, r.statements(item.Stmts, before, at).either()); item.Op != syntax.Break {
				before = s
			}
		}
	case *syntax.WhileClause:
		s = r.repeated(s, func(s scope) scope {
			s = r.statements(command.Cond, s, at).either()
			return merged(s, r.statements(command.Do, s, at).either())
		})
	case *syntax.ForClause:
		s = r.forLoop(command, s, at)
	case *syntax.FuncDecl:
		if command.Name == nil {
			r.cannotRead(ParseError, at)
			break
		}
		r.functions[command.Name.Value] = append(r.functions[command.Name.Value], &function{body: command.Body})
	case *syntax.TimeClause:
		if command.Stmt != nil {
			return r.statement(command.Stmt, s, at)
		}
	case *syntax.CoprocClause:
		at.stdin = stream{text: unknownOutput}
		r.statement(command.Stmt, s, at)
	case *syntax.ArithmCmd, *syntax.LetClause, *syntax.TestClause:
		s = r.substitutions(command, s, at)
	default:
		r.cannotRead(ParseError, at)
	}
	return leaving(s, unknownOutput)
}

func (r *reader) binary(command *syntax.BinaryCmd, s scope, at setting) outcome {
	first, files := len(r.Commands), cmp.Or(at.stdin.filesBefore, new(len(r.Files)))
	left := r.statement(command.X, s, at)
	switch command.Op {
	case syntax.AndStmt:
		right := r.statement(command.Y, left.succeeded, at)
		return outcome{right.succeeded, merged(left.failed, right.failed), left.printed + right.printed + roughMark}
	case syntax.OrStmt:
		right := r.statement(command.Y, left.failed, at)
		return outcome{merged(left.succeeded, right.succeeded), right.failed, unknownOutput}
	}
	at.stdin = stream{text: left.printed, from: r.programsSince(first, at.stdin.from), filesBefore: files}
	right := r.statement(command.Y, s, at)
	// Zsh runs the last command of a pipeline in the shell itself.
	return leaving(merged(s, right.either()), right.printed)
}

func (r *reader) programsSince(first int, earlier []string) []string {
	var programs []string
	for _, command := range r.Commands[first:] {
		if r.spend(8); command.Program != "" {
			programs = append(programs, command.Program)
		}
	}
	return union(earlier, programs)
}

// repeated reads a loop's body again until another round could teach nothing, and keeps the last reading.
func (r *reader) repeated(s scope, round func(scope) scope) scope {
	for commands, files := len(r.Commands), len(r.Files); ; r.Commands, r.Files = r.Commands[:commands], r.Files[:files] {
		after := merged(s, round(s))
		if after.equal(s) || !r.spend(stepWork) {
			return after
		}
		s = after
	}
}

const maxRounds = 256

func (r *reader) forLoop(loop *syntax.ForClause, s scope, at setting) scope {
	body := func(s scope) scope { return r.statements(loop.Do, s, at).either() }
	over, isOverWords := loop.Loop.(*syntax.WordIter)
	if !isOverWords {
		return r.repeated(r.substitutions(loop.Loop, s, at), body)
	}
	items := s.Get("@").List
	if over.InPos.IsValid() {
		items = r.fields(&s, at, over.Items...)
	}
	if len(items) == 0 || len(items) > maxRounds {
		items = []string{unknownMark + "$" + over.Name.Value}
	}
	for _, item := range items {
		if HasWildcard(item) {
			item += roughMark
		}
		if s = s.with(over.Name.Value, scalar(item)); isExact(item) && !loop.Select {
			s = merged(s, body(s))
		} else {
			s = r.repeated(s, body)
		}
	}
	return s
}

// callFunctions reads each body that the name can have, since a definition may have been skipped.
func (r *reader) callFunctions(name string, args []string, s scope, at setting) scope {
	after := s
	for _, defined := range r.functions[name] {
		inner := at
		if inner.depth++; inner.depth > maxDepth {
			r.spend(maxWork)
			break
		}
		defined.isCalled = true
		left := r.statement(defined.body, s.withPositionals(args), inner).either()
		left.hasExited = s.hasExited
		after = merged(after, left)
	}
	return after
}

// uncalledFunctions reads those that a later command line, or another program, can still call.
func (r *reader) uncalledFunctions(s scope) {
	for isDone := false; !isDone && r.spend(len(r.functions)); {
		isDone = true
		for _, name := range slices.Sorted(maps.Keys(r.functions)) {
			if slices.ContainsFunc(r.functions[name], func(f *function) bool { return !f.isCalled }) {
				r.callFunctions(name, nil, s, setting{stdin: stream{text: terminal}})
				isDone = false
			}
		}
	}
}
