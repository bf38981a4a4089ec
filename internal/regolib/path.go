package regolib

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/libacs/libacs/internal/shell"
	"github.com/libacs/libacs/internal/workspace"
)

var errNoWorkspace = errors.New("the snapshot needs a workspace, with the absolute paths cwd and home")

// workspaceOf reads what the host found on the disk only if that is wanted, since it can be large.
func workspaceOf(term *ast.Term, withDisk bool) (w workspace.Workspace, err error) {
	object, isObject := term.Value.(ast.Object)
	if !isObject {
		return w, errNoWorkspace
	}
	folder := func(name string, otherwise *ast.Term) string {
		text, _ := cmp.Or(member(object, name), otherwise, ast.NullTerm()).Value.(ast.String)
		if !strings.HasPrefix(string(text), "/") {
			err = errNoWorkspace
		}
		return string(text)
	}
	w.Cwd, w.Home, w.Project = folder("cwd", nil), folder("home", nil), folder("project", member(object, "cwd"))
	if err != nil || !withDisk {
		return w, err
	}
	if w.Existing, err = stringsOf(cmp.Or(member(object, "existing"), ast.ArrayTerm()), "workspace.existing"); err != nil {
		return w, err
	}
	resolved, isObject := cmp.Or(member(object, "resolved"), ast.ObjectTerm()).Value.(ast.Object)
	if !isObject {
		return w, errors.New("workspace.resolved must be an object")
	}
	w.Resolved = map[string][]string{}
	return w, resolved.Iter(func(spelt, files *ast.Term) (err error) {
		name, _ := spelt.Value.(ast.String)
		w.Resolved[string(name)], err = stringsOf(files, "a member of workspace.resolved")
		return err
	})
}

var effectNames = map[string]shell.Effect{
	"reads": shell.Reads, "names": shell.Names, "runs": shell.Runs, "writes": shell.Writes,
	"deletes": shell.Deletes, "empties": shell.Empties, "downloads": shell.Downloads, "reverts": shell.Reverts,
}

func touchedBuiltin(_ call, args []*ast.Term) (*ast.Term, error) {
	var touched workspace.Touched
	if args[0].Value != (ast.Null{}) {
		place, err := workspaceOf(args[1], true)
		if err != nil {
			return nil, err
		}
		given, err := ast.JSON(args[0].Value)
		if err != nil {
			return nil, wrongType(args[0], "tool_call", "JSON")
		}
		toolCall, _ := given.(map[string]any)
		name, _ := toolCall["name"].(string)
		arguments, _ := toolCall["args"].(map[string]any)
		touched = place.Touched(place.Files(name, arguments))
	}
	members := [][2]*ast.Term{item("deletes_many", ast.InternedTerm(touched.DeletesMany))}
	for name, effect := range effectNames {
		members = append(members, item(name, ast.SetTerm(stringTerms(touched.Files[effect])...)))
	}
	return ast.ObjectTerm(members...), nil
}

// comparison reads files, what they are compared with, and a workspace, which is not needed if there are no files.
func comparison(args []*ast.Term, what string, withDisk bool) (files, others []string, place workspace.Workspace, err error) {
	files, noFiles := stringsOf(args[0], "files")
	others, noOthers := stringsOf(args[1], what)
	if problem := workspace.CheckPatterns(others); problem != nil {
		noOthers = fmt.Errorf("%s%w", what, problem)
	}
	if len(files) > 0 {
		place, err = workspaceOf(args[2], withDisk)
	}
	return files, others, place, cmp.Or(noFiles, noOthers, err)
}

func matchesPathBuiltin(c call, args []*ast.Term) (*ast.Term, error) {
	files, patterns, place, err := comparison(args, "patterns", false)
	return ast.InternedTerm(place.Matches(files, patterns, c.Cancelled)), err
}

func outsideBuiltin(c call, args []*ast.Term) (*ast.Term, error) {
	files, folders, place, err := comparison(args, "folders", true)
	return ast.SetTerm(stringTerms(place.Outside(files, folders, c.Cancelled))...), err
}
