// Command generate writes the constants that the SDKs share with the Go core. Run it
// with `make generate`. A template's first line is the path of its file.
package main

import (
	"bytes"
	"embed"
	"fmt"
	"io/fs"
	"log"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"text/template"

	"github.com/libacs/libacs/enforce"
	"github.com/libacs/libacs/internal/api04"
	"github.com/libacs/libacs/internal/fault"
	"github.com/libacs/libacs/internal/sealed"
	"github.com/libacs/libacs/internal/telemetry"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

//go:embed templates/*.tmpl
var templates embed.FS

func main() {
	files, err := render(".")
	if err != nil {
		log.Fatal(err)
	}
	for path, text := range files {
		if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
			log.Fatal(err)
		}
	}
}

// render returns each generated file's text by its path under root.
func render(root string) (map[string]string, error) {
	data, err := constants(root)
	if err != nil {
		return nil, err
	}
	names, err := fs.Glob(templates, "templates/*.tmpl")
	files := map[string]string{}
	for _, name := range names {
		var text bytes.Buffer
		parsed, err := template.New(filepath.Base(name)).Funcs(spellings).Option("missingkey=error").ParseFS(templates, name)
		if err == nil {
			err = parsed.Execute(&text, data)
		}
		if err != nil {
			return nil, err
		}
		path, content, _ := strings.Cut(strings.ReplaceAll(text.String(), "\r\n", "\n"), "\n")
		files[filepath.Join(root, path)] = content
	}
	return files, err
}

var abiVersion = regexp.MustCompile(`#define ACS_ABI_VERSION (\d+)`)

// stop is a point of a flow, and the work that leads to it.
type stop struct {
	Point wire.Point
	Work  enforce.Work
}

func constants(root string) (map[string]any, error) {
	header, err := os.ReadFile(filepath.Join(root, "include", "acs.h"))
	if err != nil {
		return nil, err
	}
	limits, err := value.From(wire.Limits{}.WithDefaults())
	flows := map[enforce.Kind][]stop{}
	for _, kind := range []enforce.Kind{enforce.KindRun, enforce.KindModel, enforce.KindTurn, enforce.KindTool, enforce.KindLifecycle} {
		for _, point := range kind.Points() {
			flows[kind] = append(flows[kind], stop{point, kind.WorkBefore(sealed.Key{}, point)})
		}
	}
	var reasons []string
	for _, reason := range fault.ReservedReasons() {
		reasons = append(reasons, strings.TrimPrefix(reason, wire.ReservedPrefix))
	}
	return map[string]any{
		"ABIVersion": string(abiVersion.FindSubmatch(header)[1]), "BlockedMessage": wire.BlockedMessage,
		"ReservedPrefix": wire.ReservedPrefix, "Reasons": reasons,
		"Points": wire.Points(), "Modes": []wire.Mode{wire.Enforce, wire.EvaluateOnly},
		"Decisions":     []wire.Decision{wire.Allow, wire.Deny, wire.Warn, wire.Escalate, wire.Transform},
		"Outcomes":      []enforce.Outcome{enforce.OutcomeAllow, enforce.OutcomeDeny, enforce.OutcomeSuspend},
		"StreamFormats": []wire.StreamFormat{wire.OpenAIChat, wire.OpenAIResponses, wire.AnthropicMessages},
		"EventTypes":    telemetry.EventTypes, "AttributeNames": telemetry.AttributeNames,
		"Limits": maps.Collect(limits.Members()), "Flows": flows,
		"Limits04": api04.DefaultLimits, "Versions04": api04.Versions,
	}, err
}

var (
	separator = regexp.MustCompile(`[_.]`)
	spellings = template.FuncMap{
		"quote":  func(name any) string { return strconv.Quote(fmt.Sprint(name)) },
		"upper":  func(name any) string { return strings.ToUpper(separator.ReplaceAllString(fmt.Sprint(name), "_")) },
		"pascal": pascal,
		"camel":  func(name any) string { return fmt.Sprint(name)[:1] + pascal(name)[1:] },
		// Rust spells an acronym as a word.
		"variant": func(name any) string { return strings.Replace(pascal(name), "Openai", "OpenAi", 1) },
	}
)

func pascal(name any) (joined string) {
	for _, word := range separator.Split(fmt.Sprint(name), -1) {
		joined += strings.ToUpper(word[:1]) + word[1:]
	}
	return joined
}
