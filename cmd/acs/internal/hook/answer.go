package hook

import (
	"cmp"
	"io"

	"github.com/libacs/libacs/cmd/acs/internal/cli"
	"github.com/libacs/libacs/internal/printable"
	"github.com/libacs/libacs/wire/value"
)

// answer is all that the process says. The zero answer allows: an explicit allow would skip the
// agent's own permission check. No answer has a key of ours, for which Codex would ignore it.
type answer struct {
	members object
	// refusal goes to standard error, with exit code 2.
	refusal string
}

func (a answer) give(stdout, stderr io.Writer) error {
	if a.members != nil {
		if _, err := io.WriteString(stdout, value.Object(a.members).JSON()+"\n"); err != nil {
			return err
		}
	}
	if a.refusal == "" {
		return nil
	}
	// The exit code blocks even if this fails.
	_, _ = io.WriteString(stderr, printable.Escape(a.refusal, "\n")+"\n")
	return cli.ExitUnusable
}

func (e *event) specific(members object) object {
	members["hookEventName"] = value.String(e.name)
	return object{"hookSpecificOutput": value.Object(members)}
}

func (e *event) permission(decision, reason string) object {
	members := object{"permissionDecision": value.String(decision), "permissionDecisionReason": value.String(reason)}
	if e.agent == copilot {
		return members
	}
	return e.specific(members)
}

// blocking is the form that stops a prompt, and withholds a result in all but Claude Code.
func (a *agent) blocking(reason string) object {
	if a == gemini {
		return object{"decision": value.String("deny"), "reason": value.String(reason)}
	}
	return object{"decision": value.String("block"), "reason": value.String(reason)}
}

// stopping blocks an event of any kind, with nothing known of it.
func (a *agent) stopping(reason string) object {
	members := a.blocking(reason)
	switch a {
	case claude:
		members["continue"], members["stopReason"] = value.Bool(false), value.String(reason)
	case copilot:
		members["permissionDecision"], members["permissionDecisionReason"] = value.String("deny"), value.String(reason)
	}
	return members
}

// block stops a prompt or a call, or withholds a result.
func (e *event) block(reason string) answer {
	switch {
	// After a tool and on a prompt, Copilot reads no answer that comes with an exit code.
	case e.kind == unreadable && e.agent == copilot:
		return answer{members: copilot.stopping(reason)}
	case e.kind == unreadable:
		return answer{e.agent.stopping(reason), reason}
	case e.kind == beforeTool && e.agent == gemini:
		return answer{gemini.blocking(reason), reason}
	case e.kind == beforeTool:
		return answer{e.permission("deny", reason), reason}
	case e.kind == afterFailure:
		return e.tooLate()
	case e.kind == afterTool && e.agent == claude:
		return e.replaceForClaude(reason)
	}
	return answer{members: e.agent.blocking(reason)}
}

// tooLate tells the person of a result that should not have reached the model.
func (e *event) tooLate() answer {
	if e.agent != claude {
		return answer{}
	}
	return answer{members: object{"systemMessage": value.String("The policy would redact or withhold the output of this failed call, but " + claude.title + " does not let a hook do so.")}}
}

func (e *event) replaceForClaude(text string) answer {
	response, isSure := e.saying(text)
	members := claude.stopping(text)
	if isSure {
		// Some results have no place for a text, and then this is all that the model learns.
		if members = (object{}); textPlace(response) == nil {
			members = claude.blocking(text)
		}
	}
	if response.Exists() {
		members["hookSpecificOutput"] = e.specific(object{"updatedToolOutput": response})["hookSpecificOutput"]
	}
	return answer{members: members}
}

func (e *event) ask(reason string) answer { return answer{members: e.permission("ask", reason)} }

func (e *event) rewriteCall(input value.Value) answer {
	switch e.agent {
	case copilot:
		return answer{members: object{"modifiedArgs": input}}
	case gemini:
		return answer{members: e.specific(object{"tool_input": input})}
	case codex:
		// Without this Codex runs the original. It still applies its sandbox and its approvals.
		return answer{members: e.specific(object{"permissionDecision": value.String("allow"), "updatedInput": input})}
	}
	return answer{members: e.specific(object{"updatedInput": input})}
}

func (e *event) rewriteResult(result value.Value) answer {
	switch {
	case e.kind == afterFailure:
		return e.tooLate()
	case e.agent == copilot:
		kind := cmp.Or(e.response.Get("resultType"), value.String("success"))
		return answer{members: object{"modifiedResult": value.Object(object{"resultType": kind, "textResultForLlm": value.String(asText(result))})}}
	case e.agent != claude:
		// These two show it as an error, so the model must hear that it need not try again.
		return answer{members: e.agent.blocking("The call ran. This is its result, as changed by policy:\n" + asText(result))}
	}
	if response, fits := e.inOwnShape(result); fits {
		return answer{members: e.specific(object{"updatedToolOutput": response})}
	}
	return e.replaceForClaude(asText(result))
}
