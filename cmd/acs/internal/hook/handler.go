package hook

import (
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"time"

	"mvdan.cc/sh/v3/syntax"

	"github.com/libacs/libacs/internal/shell"
	"github.com/libacs/libacs/wire/value"
)

// Most agents go on when a hook is missing, crashes or hangs. So the installed command is a line of sh that
// runs acs, and blocks by itself if that fails. Each script gets what it is to say as $0.
const (
	refusingScript  = `"$@" || { [ $? = 2 ] || echo "$0" >&2; exit 2; }`
	answeringScript = `acs_answer=$("$@") || acs_answer=$0; printf %s "$acs_answer"`
)

// handler is an installed hook.
type handler struct {
	agent *agent
	// words start acs, behind the program timeout if there is one.
	words   []string
	timeout time.Duration
}

// grace is how much longer than the hook's own timeout each outer one is.
const grace = 5 * time.Second

func seconds(d time.Duration) int64 { return int64((d + time.Second - 1) / time.Second) }

func newHandler(a *agent, acs string, flags []string, timeout time.Duration) handler {
	h := handler{a, append([]string{acs, "hook", a.name}, flags...), timeout}
	if limiter, err := exec.LookPath("timeout"); err == nil {
		h.words = append([]string{limiter, "-s", "KILL", fmt.Sprint(seconds(timeout + grace))}, h.words...)
	}
	return h
}

func (h handler) commandLine(k kind) (string, error) {
	const reason = failedText + "; run: acs hook doctor "
	words := []string{"/bin/sh", "-c", refusingScript, reason + h.agent.name}
	if k != beforeTool {
		fallback := h.agent.blocking(reason + h.agent.name)
		if k == afterTool && h.agent == claude {
			fallback = claude.stopping(reason + h.agent.name)
		}
		words[2], words[3] = answeringScript, value.Object(fallback).JSON()
	}
	for _, word := range h.words {
		if h.agent == gemini && strings.Contains(word, "$") {
			return "", fmt.Errorf("%s would take the $ in %q for a variable", gemini.title, word)
		}
	}
	words = append(words, h.words...)
	for i, word := range words {
		var err error
		if words[i], err = syntax.Quote(word, syntax.LangPOSIX); err != nil {
			return "", errors.New("a path has a character that cannot be put into a command line")
		}
	}
	return strings.Join(words, " "), nil
}

// command returns the object that has the command line.
func (h handler) command(k kind) (value.Value, error) {
	line, err := h.commandLine(k)
	members, limit := object{"type": value.String("command"), "command": value.String(line)}, seconds(h.timeout+2*grace)
	switch h.agent {
	case copilot:
		members = object{"type": members["type"], "bash": members["command"], "timeoutSec": value.Int(limit)}
	case gemini:
		members["name"], members["timeout"] = value.String(geminiHookName), value.Int(limit*1000)
	default:
		members["onFailure"], members["timeout"] = value.String("block"), value.Int(limit)
	}
	return value.Object(members), err
}

const geminiHookName = "acs"

// entry is what goes into an event's list.
func (h handler) entry(k kind) (value.Value, error) {
	command, err := h.command(k)
	if h.agent != copilot {
		command = value.Object(object{"hooks": value.Array(command)})
	}
	return command, err
}

// commandIn returns the object of an entry that has one command.
func (a *agent) commandIn(entry value.Value) value.Value {
	if a == copilot {
		return entry
	}
	if entry.Get("hooks").Index(1).Exists() {
		return value.Value{}
	}
	return entry.Get("hooks").Index(0)
}

func lineOf(command value.Value) string {
	return command.Get("command").Str() + command.Get("bash").Str()
}

// wordsIn returns what an entry of ours starts, and nothing for any other entry.
func (a *agent) wordsIn(entry value.Value) []string { return a.wordsOf(a.commandIn(entry)) }

func (a *agent) wordsOf(command value.Value) []string {
	commands := shell.Parse(lineOf(command), "/", "/", func(string) bool { return false }).Commands
	if len(commands) == 0 || len(commands[0].Args) < 3 || commands[0].Args[1] != refusingScript && commands[0].Args[1] != answeringScript {
		return nil
	}
	words := commands[0].Args[3:]
	if at := slices.Index(words, "hook"); at < 1 || at+1 == len(words) || words[at+1] != a.name {
		return nil
	}
	return words
}
