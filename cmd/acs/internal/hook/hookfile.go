package hook

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/tailscale/hujson"

	"github.com/libacs/libacs/cmd/acs/internal/ondisk"
	"github.com/libacs/libacs/wire/value"
)

const byteOrderMark = "\ufeff"

// hookFile is an agent's file of hooks. An edit leaves every other byte as it was.
type hookFile struct {
	agent   *agent
	path    string
	hasMark bool
	newline string
	indent  string
	root    hujson.Value
}

// A cloned project brings its own settings, and the JSON parser recurses without a limit, once for each bracket.
const maxSettingsBytes, maxSettingsBrackets = 1 << 20, 50_000

// readIfThere returns no text for a file that is missing.
func readIfThere(path string) (text []byte, hasMark bool, err error) {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return nil, false, nil
	} else if err != nil {
		return nil, false, err
	}
	defer file.Close()
	if text, err = io.ReadAll(io.LimitReader(file, maxSettingsBytes+1)); len(text) > maxSettingsBytes {
		return nil, false, fmt.Errorf("%s is over %d MiB", path, maxSettingsBytes>>20)
	}
	text, hasMark = bytes.CutPrefix(text, []byte(byteOrderMark))
	return text, hasMark, err
}

func newlineOf(text []byte) string {
	if bytes.Contains(text, []byte("\r\n")) {
		return "\r\n"
	}
	return "\n"
}

func readHookFile(a *agent, path string) (*hookFile, error) {
	text, hasMark, err := readIfThere(path)
	if err != nil {
		return nil, err
	}
	f := &hookFile{agent: a, path: path, hasMark: hasMark, newline: newlineOf(text), indent: "  "}
	if len(bytes.TrimSpace(text)) == 0 {
		text = []byte("{}" + f.newline)
	}
	if bytes.Count(text, []byte("["))+bytes.Count(text, []byte("{")) > maxSettingsBrackets {
		return nil, fmt.Errorf("%s has over %d brackets", path, maxSettingsBrackets)
	}
	if f.root, err = hujson.Parse(text); err != nil {
		return nil, fmt.Errorf("%s is not JSON: %s", path, strings.TrimPrefix(err.Error(), "hujson: "))
	}
	top, isObject := f.root.Value.(*hujson.Object)
	if !isObject || !f.content().Exists() {
		return nil, fmt.Errorf("%s must be a JSON object with no key twice", path)
	}
	if len(top.Members) > 0 {
		before := top.Members[0].Name.BeforeExtra
		f.indent = cmp.Or(string(before[len(bytes.TrimRight(before, " \t")):]), f.indent)
	}
	return f, nil
}

// content is absent if the file is not valid.
func (f *hookFile) content() value.Value {
	plain := f.root.Clone()
	plain.Standardize()
	parsed, _ := value.Parse(plain.Pack())
	return parsed
}

// check finds what would make the agent pass over the whole file.
func (f *hookFile) check() error {
	if !f.root.IsStandard() && f.agent != gemini {
		return fmt.Errorf("%s has a comment or a trailing comma, so %s runs none of its hooks; take that out", f.path, f.agent.title)
	}
	hooks := f.content().Get("hooks")
	for _, event := range f.agent.events {
		if entries := hooks.Get(event.name); hooks.Exists() && hooks.Kind() != value.KindObject || entries.Exists() && entries.Kind() != value.KindArray {
			return fmt.Errorf("%s: hooks must be an object, and hooks.%s a list", f.path, event.name)
		}
	}
	for event, entries := range hooks.Members() {
		for _, entry := range entries.Elements() {
			for _, command := range entry.Get("hooks").Elements() {
				timeout := command.Get("timeout")
				if f.agent.wordsOf(command) != nil && f.agent.wordsIn(entry) == nil {
					return fmt.Errorf("%s: under %s, our hook shares its list with another; give that one an entry of its own", f.path, event)
				} else if f.agent != gemini && (command.Get("type").Str() == "" || timeout.IsSet() && timeout.Kind() != value.KindNumber) {
					return fmt.Errorf("%s: a hook under %s lacks its type, or its timeout is no number, so %s may run none of the file's hooks", f.path, event, f.agent.title)
				}
			}
		}
	}
	return nil
}

// ours returns the place of our entry in an event's list, or -1.
func (f *hookFile) ours(event string) (at int, entry value.Value) {
	for at, entry := range f.content().Get("hooks").Get(event).Elements() {
		if f.agent.wordsIn(entry) != nil {
			return at, entry
		}
	}
	return -1, entry
}

func (f *hookFile) lineAt(depth int) hujson.Extra {
	return hujson.Extra(f.newline + strings.Repeat(f.indent, depth))
}

func (f *hookFile) laidOut(given value.Value, depth int) hujson.Value {
	// A value is valid JSON.
	var text bytes.Buffer
	_ = json.Indent(&text, []byte(given.JSON()), strings.Repeat(f.indent, depth), f.indent)
	parsed, _ := hujson.Parse(bytes.ReplaceAll(text.Bytes(), []byte("\n"), []byte(f.newline)))
	return parsed
}

// member finds a member of an object at some depth, or adds it.
func (f *hookFile) member(holder *hujson.Value, depth int, name string, initial value.Value) *hujson.Value {
	if found := holder.Find("/" + name); found != nil {
		return found
	}
	members := holder.Value.(*hujson.Object)
	if len(members.Members) == 0 && len(members.AfterExtra) == 0 {
		members.AfterExtra = f.lineAt(depth)
	}
	added := hujson.ObjectMember{Name: hujson.Value{BeforeExtra: f.lineAt(depth + 1), Value: hujson.String(name)}, Value: f.laidOut(initial, depth+1)}
	added.Value.BeforeExtra = hujson.Extra(" ")
	members.Members = append(members.Members, added)
	return holder.Find("/" + name)
}

// put replaces our entry where it is, or adds it last. Codex trusts the others by their places.
func (f *hookFile) put(event string, entry value.Value) {
	at, _ := f.ours(event)
	if f.agent == copilot {
		f.member(&f.root, 0, "version", value.Int(1))
	}
	entries := f.member(f.member(&f.root, 0, "hooks", value.Object(nil)), 1, event, value.Array()).Value.(*hujson.Array)
	if at < 0 {
		if at = len(entries.Elements); at == 0 && len(entries.AfterExtra) == 0 {
			entries.AfterExtra = f.lineAt(2)
		}
		entries.Elements = append(entries.Elements, hujson.Value{BeforeExtra: f.lineAt(3)})
	}
	entries.Elements[at].Value = f.laidOut(entry, 3).Value
}

// remove takes our entries out, and what held nothing else.
func (f *hookFile) remove(event string) {
	wasThere := false
	for at, _ := f.ours(event); at >= 0; at, _ = f.ours(event) {
		entries := f.root.Find("/hooks/" + event).Value.(*hujson.Array)
		if wasThere = true; f.agent == codex && at < len(entries.Elements)-1 {
			entries.Elements[at].Value = f.laidOut(value.Object(object{"hooks": value.Array()}), 3).Value
		} else {
			entries.Elements = slices.Delete(entries.Elements, at, at+1)
		}
	}
	if wasThere && dropIfEmpty(f.root.Find("/hooks"), event) {
		dropIfEmpty(&f.root, "hooks")
	}
}

func dropIfEmpty(holder *hujson.Value, name string) bool {
	if inside := string(bytes.Join(bytes.Fields(hujson.Value{Value: holder.Find("/" + name).Value}.Pack()), nil)); inside != "[]" && inside != "{}" {
		return false
	}
	members := holder.Value.(*hujson.Object)
	count := len(members.Members)
	members.Members = slices.DeleteFunc(members.Members, func(member hujson.ObjectMember) bool {
		// A comment would go with it.
		return member.Name.Value.(hujson.Literal).String() == name && member.Name.BeforeExtra.IsStandard()
	})
	return len(members.Members) < count
}

// text keeps a byte-order mark only for the one agent that can read it.
func (f *hookFile) text() []byte {
	if f.agent == copilot && f.content() == value.Object(object{"version": value.Int(1)}) || string(bytes.Join(bytes.Fields(f.root.Pack()), nil)) == "{}" {
		return nil
	}
	if f.hasMark && f.agent == claude {
		return append([]byte(byteOrderMark), f.root.Pack()...)
	}
	return f.root.Pack()
}

// replaceFile writes a file in one step, through any link and with its permissions. With no text
// it removes the file, unless that is a link, which then leads to the empty text that is given.
func replaceFile(path string, text []byte, empty string) error {
	target, err := ondisk.Resolve(path)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	if info, err := os.Lstat(path); len(text) == 0 && err == nil && info.Mode().IsRegular() {
		return os.Remove(path)
	} else if len(text) == 0 {
		text = []byte(empty)
	}
	mode := fs.FileMode(0o600)
	if info, err := os.Stat(target); err == nil {
		mode = info.Mode().Perm()
	}
	if err := os.MkdirAll(filepath.Dir(target), 0o700); err != nil {
		return err
	}
	return ondisk.Replace(target, text, mode)
}
