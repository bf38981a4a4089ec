package hook

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/libacs/libacs/cmd/acs/internal/ondisk"
	"github.com/libacs/libacs/wire/value"
)

// Codex passes over a hook, without a word, unless its settings have that hook's hash under the hook's place.

const codexSettings = "config.toml"

var codexEvents = map[kind]string{prompt: "user_prompt_submit", beforeTool: "pre_tool_use", afterTool: "post_tool_use"}

// trustIn returns, by its key, the hash of each entry of ours.
func trustIn(f *hookFile) map[string]string {
	hashes := map[string]string{}
	// Codex resolves the folder's links only if CODEX_HOME names it.
	folder, err := ondisk.Resolve(filepath.Dir(f.path))
	if err != nil {
		folder = filepath.Dir(f.path)
	}
	for _, event := range codex.events {
		if at, entry := f.ours(event.name); at >= 0 {
			for _, path := range []string{f.path, filepath.Join(folder, codex.hookFile)} {
				hashes[fmt.Sprintf("%s:%s:%d:0", path, codexEvents[event.kind], at)] = codexHash(event.kind, codex.commandIn(entry))
			}
		}
	}
	return hashes
}

func codexHash(k kind, command value.Value) string {
	identity := value.Object(object{"event_name": value.String(codexEvents[k]), "hooks": value.Array(command.With("async", value.Bool(false)))})
	return fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(identity.JSON())))
}

type table = map[string]any

func tableAt(holder table, names ...string) table {
	for _, name := range names {
		holder, _ = holder[name].(table)
	}
	return holder
}

func parseTOML(path string, text []byte) (table, error) {
	settings := table{}
	if err := toml.Unmarshal(text, &settings); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return settings, nil
}

// retrusted returns Codex's settings with the tables of some keys taken out, and others put in.
// No TOML library keeps a file's layout, so this edits lines, and then checks what they mean.
func retrusted(path string, earlier, hashes map[string]string) ([]byte, error) {
	original, hasMark, err := readIfThere(path)
	if err != nil {
		return nil, err
	}
	before, err := parseTOML(path, original)
	if err != nil {
		return nil, err
	}
	text, newline := string(original), newlineOf(original)
	keys := slices.Concat(slices.Sorted(maps.Keys(earlier)), slices.Sorted(maps.Keys(hashes)))
	header := func(key string) string { return "[hooks.state." + value.String(key).JSON() + "]" }
	for _, key := range keys {
		text = regexp.MustCompile(`(?m)(?:^\r?\n)?^`+regexp.QuoteMeta(header(key))+`\r?\n(?:(?:trusted_hash|enabled) *=.*\n?)*`).ReplaceAllString(text, "")
	}
	for _, key := range keys[len(earlier):] {
		if text != "" {
			text += strings.Repeat(newline, 2-min(len(text)-len(strings.TrimRight(text, "\n")), 1))
		}
		text += header(key) + newline + `trusted_hash = "` + hashes[key] + `"` + newline
	}
	after, err := parseTOML(path, []byte(text))
	isRight := err == nil && !slices.ContainsFunc(keys, func(key string) bool {
		hash, _ := tableAt(after, "hooks", "state", key)["trusted_hash"].(string)
		return hash != hashes[key]
	})
	if !isRight || !reflect.DeepEqual(withoutTrust(before, keys), withoutTrust(after, keys)) {
		return nil, fmt.Errorf(`%s has hooks.state in a form that this cannot edit; write each of its members as a table [hooks.state."..."]`, path)
	}
	if hasMark && text != "" {
		text = byteOrderMark + text
	}
	return []byte(text), nil
}

func withoutTrust(settings table, keys []string) table {
	for _, key := range keys {
		delete(tableAt(settings, "hooks", "state"), key)
	}
	if len(tableAt(settings, "hooks", "state")) == 0 {
		delete(tableAt(settings, "hooks"), "state")
	}
	if len(tableAt(settings, "hooks")) == 0 {
		delete(settings, "hooks")
	}
	return settings
}

// codexProblems says why Codex would not run the hook, when it is started in a folder.
func codexProblems(f *hookFile, project string) (problems []error) {
	for name := range f.content().Members() {
		if name != "hooks" && name != "description" {
			problems = append(problems, fmt.Errorf("%s has the key %q, so Codex runs none of its hooks", f.path, name))
		}
	}
	own := filepath.Join(filepath.Dir(f.path), codexSettings)
	for _, path := range slices.Compact([]string{own, filepath.Join(project, ".codex", codexSettings)}) {
		text, _, err := readIfThere(path)
		var settings table
		if err == nil {
			settings, err = parseTOML(path, text)
		}
		if features := tableAt(settings, "features"); err != nil {
			problems = append(problems, err)
		} else if features["hooks"] == false || features["codex_hooks"] == false {
			problems = append(problems, fmt.Errorf("%s turns hooks off under [features]", path))
		}
		for key, hash := range trustIn(f) {
			if state := tableAt(settings, "hooks", "state", key); path == own && err == nil && (state["trusted_hash"] != hash || state["enabled"] == false) {
				problems = append(problems, fmt.Errorf("%s does not trust or enable the hook, so Codex passes over it; install it again", path))
				break
			}
		}
	}
	return problems
}
