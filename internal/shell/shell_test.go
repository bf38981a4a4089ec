package shell_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/libacs/libacs/internal/shell"
)

// The preset's test in cmd/acs/internal/hook has some hundred more command lines.

func parse(text string) shell.Script {
	return shell.Parse(text, "/p", "/home/u", func(path string) bool { return path == "/p/src/." })
}

func TestACommandHasItsWordsSorted(t *testing.T) {
	commands := parse(`curl -s "$URL" | sudo -u root /usr/bin/git -C 'a b' commit -am "it's" --no-verify=x -- -f 2>&1 >>~/log`).Commands
	require.Len(t, commands, 3)
	assert.True(t, commands[0].HasComputedArgs)
	assert.Equal(t, []string{"-s", "$URL"}, commands[0].Args)
	assert.Equal(t, shell.Command{
		Program: "git", Args: []string{"-C", "a b", "commit", "-am", "it's", "--no-verify=x", "--", "-f"},
		Flags: []string{"--", "--no-verify", "-C", "-a", "-m"}, Operands: []string{"commit", "-f"},
		Redirects: []shell.Redirect{{"2>&", "1"}, {">>", "/home/u/log"}}, PipedFrom: []string{"curl"}, Through: []string{"sudo"},
	}, commands[2])
}

func TestWhatOnlyRunningWouldShowIsMarked(t *testing.T) {
	for text, want := range map[string]shell.Unknown{
		"ls $X": "", "X=ls; $X": "", "sh -c ls": "", "python x.py": "",
		"$X": shell.ComputedProgram, "X=ls; read X; $X": shell.ComputedProgram, "X=ls; a || X=rm; $X": shell.ComputedProgram,
		"X=ls; while a; do $X; X=rm; done": shell.ComputedProgram, "X=ls; : ${X:=a}; ((X++)); $X": shell.ComputedProgram, "${X#?}": shell.ComputedProgram,
		`sh -c "ls $X"`: shell.ComputedCode, "a | sh": shell.ComputedCode, "a | python": shell.ComputedCode, "echo ls | tr a b | sh": shell.ComputedCode,
		"eval ls": shell.Eval, "node -p 1": shell.InlineCode, "if": shell.ParseError, "() => 1": shell.ParseError, "a >b; sh b": shell.ComputedCode, "ls \x00": shell.ParseError, "sh -c '('": shell.ParseError,
		"f() { f; }; f": shell.TooComplex, "echo {1..999999999}": shell.TooComplex, strings.Repeat("sudo ", 20) + "ls": shell.TooComplex,
	} {
		var got shell.Unknown
		for _, command := range parse(text).Commands {
			if got == "" {
				got = command.Unknown
			}
		}
		assert.Equal(t, want, got, text)
	}
}

func TestTheLinesBeforeAMistakeAreRead(t *testing.T) {
	assert.Contains(t, parse("touch a\nfi").Files, shell.File{Effect: shell.Writes, Path: "/p/a"})
}

func TestPathsAreFromEachFolderThatTheShellCanBeIn(t *testing.T) {
	for text, want := range map[string][]string{
		"cd a && touch x":              {"/p/a/x"},
		"cd a; touch x":                {"/p/x", "/p/a/x"},
		"cd src; touch x":              {"/p/src/x"},
		"rmdir src; cd src; touch x":   {"/p/src", "/p/x", "/p/src/x"},
		"mkdir a; cd a; touch x":       {"/p/a", "/p/a/x"},
		"cd a || exit; touch x":        {"/p/a/x"},
		"(cd a); touch link/../x":      {"/p/link/../x"},
		"cd $X && touch x ~/y":         {"?$PWD/x", "/home/u/y"},
		"for f in a b; do >$f ls;done": {"/p/a", "/p/b"},
		"touch '~/x' ~other/x":         {"/p/~/x", "?~other/x"},
	} {
		var got []string
		for _, file := range parse(text).Files {
			got = append(got, file.Path)
		}
		assert.Equal(t, want, got, text)
	}
}

func TestPatterns(t *testing.T) {
	for _, c := range []struct {
		pattern, line string
		want          bool
	}{
		{"git push -f|--force", "git -C push push origin -uf", true},
		{"git push -f|--force", "git push --forc", true},
		{"git push -f|--force", "git push -- -f", false},
		{"git push -f", "git commit -m push -f", false},
		{"git push !-n", "git push -n", false},
		{"git push ... main", "git push origin main", true},
		{"git push main", "git push origin main", false},
		{"kubectl delete", "kubectl -n prod delete pod", true},
		{"kubectl delete", "kubectl get delete", false},
		{"terraform apply -auto-approve", "terraform apply -auto-approve", true},
		{"cat /etc/*", "cat /etc/a/b", true},
		{"ls -la", "ls -a -l", true},
		{"ls -la", "ls -l", false},
		{"git push -o ci.skip", "git push -o ci.skip", true},
		{"npm publish !--dry-run", "npm --registry x publish --dry-run=false", true},
		{"npm publish !--dry-run", "npm publish a --dry-run", false},
		{"npm install -g", "npm install a -g", true},
		{"mkfs*", "mkfs.ext4", true},
		{"env !*", "env A=1", false},
	} {
		pattern, err := shell.ParsePattern(c.pattern)
		require.NoError(t, err)
		words := strings.Fields(c.line)
		assert.Equal(t, c.want, pattern.Matches(words[0], words[1:]), c)
	}
	for _, text := range []string{"", "-f", "/bin/rm", "a | b", "a b, c", "^a", `a "b c"`} {
		_, err := shell.ParsePattern(text)
		assert.Error(t, err, text)
	}
}

// checkBounds holds for any text, since the work that a script may cause is capped.
func checkBounds(t *testing.T, text string) shell.Script {
	script, size := parse(text), 0
	for _, command := range script.Commands {
		size += len(strings.Join(command.Args, ""))
		require.NotContains(t, command.Program+strings.Join(command.Args, ""), "\ufdd0")
	}
	for _, file := range script.Files {
		size += len(file.Path)
		require.True(t, strings.HasPrefix(file.Path, "/") || strings.HasPrefix(file.Path, shell.UnknownPlace), file.Path)
	}
	require.Less(t, size, 64<<20)
	return script
}

func TestAScriptThatWouldCostTooMuchIsMarked(t *testing.T) {
	repeat := strings.Repeat
	for name, text := range map[string]string{
		"long":        repeat("a", 2<<20),
		"many":        repeat("a;", 100_000),
		"nested":      repeat("(", 100_000),
		"substituted": repeat("a $(", 5000) + repeat(")", 5000),
		"piped":       repeat("a|", 100_000) + "a",
		"doubling":    "a=x;" + repeat(`a="$a$a";`, 100),
		"loops":       repeat("for a in {1..200}; do ", 20) + "b" + repeat("; done", 20),
		"braces":      "echo " + repeat("{a,b}", 100),
		"redirects":   "{ " + repeat("a;", 5000) + "} " + repeat(">b ", 5000),
		"placeholder": "find " + repeat("a ", 20_000) + "-exec b " + repeat("{} ", 20_000) + `\;`,
		"links":       repeat("ln -s a b$RANDOM c d e f g h i j;", 20_000),
		"options":     "sh " + repeat("+x ", 100_000),
		"flags":       "npx " + repeat("--a b ", 100_000),
		"variables":   "a=" + repeat("x", 500_000) + ";" + repeat("b $a;", 50_000),
	} {
		t.Run(name, func(t *testing.T) {
			marks := ""
			for _, command := range checkBounds(t, text).Commands {
				marks += string(command.Unknown)
			}
			assert.NotEmpty(t, marks)
		})
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{
		`a=(1 "$b"); for x in ${a[@]} ${c:-$(d)} ${e/f/g}; do cd $x || exit; done <<E | sudo xargs -I{} sh -c 'rm {}'` + "\n$h\nE",
		`f() { local -n a=$1; printf -v b %s "$@"; }; case $a in *) f > >(tee x);; esac; ((a++)); [[ $a == @(b) ]]`,
		`find . -name a -exec git -c alias.b=!c checkout -- {} + ; tar czf a b; docker run -v a:b c ln -s d e; ssh -o a=b c python -m d`,
		`echo a > b; ./b; curl -O c | env -S 'sed -i d e'; fd -x parallel npx @a/b@1 ::: c; rsync --delete a/ b; jq --arg a b; dd if=a of=b`,
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) { checkBounds(t, text) })
}
