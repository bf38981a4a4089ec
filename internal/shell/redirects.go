package shell

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
)

// redirected reads a statement's command with its redirections, which go to each command inside it.
func (r *reader) redirected(statement *syntax.Stmt, s scope, at setting) outcome {
	type output struct {
		file               string
		isStdout, isAppend bool
	}
	var outputs []output
	filesBefore := *cmp.Or(at.stdin.filesBefore, new(len(r.Files)))
	for _, redirect := range statement.Redirs {
		operator, descriptor, first := redirect.Op.String(), "", len(r.Commands)
		if redirect.N != nil {
			descriptor = redirect.N.Value
		}
		targets := r.targets(redirect, &s, at)
		input := stream{from: r.programsSince(first, nil)}
		for _, target := range targets {
			at.redirects = append(slices.Clip(at.redirects), Redirect{descriptor + operator, unmarked(target)})
			r.spend(len(at.redirects))
			switch isDescriptor := strings.Trim(target, "0123456789-") == ""; {
			case strings.HasPrefix(operator, "<<"):
				input.text = target
			case operator == "<&" || operator == ">&" && isDescriptor:
				input.text = unknownOutput
			case operator == "<" || operator == "<>":
				r.touch(s, Reads, target)
				if input.text, input.file = r.contentOf(target), target; operator == "<" {
					break
				}
				fallthrough
			default:
				outputs = append(outputs, output{target, descriptor == "" || descriptor == "1", strings.HasSuffix(operator, ">>") || operator == "<>"})
			}
		}
		if operator[0] == '<' && (descriptor == "" || descriptor == "0") {
			at.stdin = input
		}
	}
	commands, result := len(r.Commands), leaving(s, "")
	if statement.Cmd != nil {
		result = r.command(statement.Cmd, s, at)
	}
	if len(r.Commands) == commands && len(statement.Redirs) > 0 {
		r.Commands = append(r.Commands, r.newCommand(at))
	}
	if len(outputs) == 0 {
		return result
	}
	touched := r.Files[min(filesBefore, len(r.Files)):]
	isDownload, printed := r.carriesDownload(r.programsSince(commands, at.stdin.from), touched), result.printed
	for _, out := range outputs {
		if r.touch(s, Writes, out.file); !out.isStdout {
			continue
		}
		// The shell empties the file before the pipeline can read it.
		isOwnInput := r.spend(len(touched)*len(out.file)) && slices.ContainsFunc(touched, func(file File) bool {
			return file.Effect <= Names && path.Clean(file.Path) == path.Clean(s.places(out.file)[0])
		})
		if !out.isAppend && (strings.TrimSpace(printed) == "" || isOwnInput) {
			r.touch(s, Empties, out.file)
		}
		if isDownload {
			r.touch(s, Downloads, out.file)
		}
		r.write(s, out.file, printed)
		result.printed = roughMark
	}
	return result
}

func (r *reader) targets(redirect *syntax.Redirect, s *scope, at setting) []string {
	switch redirect.Op {
	case syntax.WordHdoc:
		return []string{r.expanded(expand.Literal, redirect.Word, s, at) + "\n"}
	case syntax.Hdoc, syntax.DashHdoc:
		if delimiter := redirect.Word.Lit(); redirect.Hdoc != nil && (delimiter == "" || strings.Contains(delimiter, `\`)) {
			return []string{redirect.Hdoc.Lit()}
		}
		return []string{r.expanded(expand.Document, redirect.Hdoc, s, at)}
	}
	return r.fields(s, at, redirect.Word)
}
