package author

import (
	"bytes"
	"cmp"
	"embed"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"text/template"

	"go.yaml.in/yaml/v3"

	"github.com/libacs/libacs/cmd/acs/internal/mcplink"
	"github.com/libacs/libacs/cmd/acs/internal/pins"
	"github.com/libacs/libacs/wire/value"
)

//go:embed mcp_starter
var mcpTemplates embed.FS

const pinFile = "pins.json"

type catalogEntry struct {
	NeedsApproval   bool     `yaml:"needs_approval"`
	Sends           bool     `yaml:"sends"`
	UntrustedResult bool     `yaml:"untrusted_result"`
	PathArguments   []string `yaml:"path_arguments,omitempty,flow"`
	InputSchema     any      `yaml:"input_schema,omitempty"`
}

// mcpStarter fills in the templates. The tools that it names are for the tests, and may be empty.
type mcpStarter struct {
	Catalog, Separator                                                string
	Folders                                                           []string
	Any, Repeatable, Reader, Changer, Sender, PathTaker, PathArgument string
}

var (
	pathName = regexp.MustCompile(`(?i)(path|file|filename|dir|directory|folder|^cwd)s?$`)
	endName  = regexp.MustCompile(`(?i)^(source|src|destination|dest|dst|target)$`)

	addressName = regexp.MustCompile(`(?i)(url|uri|endpoint|host)s?$`)
	readingName = regexp.MustCompile(`^(read|get|list|search|find)([-_A-Z]|$)`)
	sendingName = regexp.MustCompile(`^(send|post|publish)([-_A-Z]|$)`)
)

// namesCode lists the flags of launchers whose value says where the server's own code is.
var namesCode = []string{"-m", "-C", "--directory", "--project", "--prefix", "--from"}

func entryFor(tool value.Value) catalogEntry {
	hints, schema := tool.Get("annotations"), tool.Get("inputSchema")
	isReadOnly, isOpenWorld := hints.Get("readOnlyHint").IsTrue(), hints.Get("openWorldHint")
	mayWrite := !isReadOnly && !readingName.MatchString(tool.Get("name").Str())
	// Even the result of a change can quote a file, and even a read can carry data out in its address.
	entry := catalogEntry{NeedsApproval: !isReadOnly, UntrustedResult: isReadOnly || !sendingName.MatchString(tool.Get("name").Str())}
	entry.Sends = isOpenWorld.IsTrue() || !isOpenWorld.IsSet() && mayWrite
	for name, property := range schema.Get("properties").Members() {
		kind := cmp.Or(property.Get("items"), property).Get("type").Str()
		isPath := pathName.MatchString(name) && !strings.HasSuffix(strings.ToLower(name), "profile") || endName.MatchString(name) && pathName.MatchString(tool.Get("name").Str())
		entry.Sends = entry.Sends || !isOpenWorld.IsSet() && addressName.MatchString(name)
		if isPath && (kind == "string" || kind == "") {
			entry.PathArguments = append(entry.PathArguments, name)
		}
	}
	// A value is valid JSON.
	_ = json.Unmarshal([]byte(schema.JSON()), &entry.InputSchema)
	dropProse(entry.InputSchema)
	return entry
}

// dropProse keeps a schema short. The pins have all of it.
func dropProse(schema any) {
	switch holder := schema.(type) {
	case []any:
		for _, element := range holder {
			dropProse(element)
		}
	case map[string]any:
		for name, member := range holder {
			if _, isText := member.(string); isText && slices.Contains([]string{"description", "title", "$schema"}, name) {
				delete(holder, name)
			}
			dropProse(member)
		}
	}
}

// mcpFiles returns the content of each file by its name.
func mcpFiles(tools []value.Value, command []string) (map[string][]byte, error) {
	starter, catalog := mcpStarter{Separator: string(filepath.Separator), Folders: foldersAmong(command)}, map[string]catalogEntry{}
	for name, tool := range value.Object(pins.Of(tools)).Members() {
		entry := entryFor(tool)
		catalog[name], starter.Any = entry, cmp.Or(starter.Any, name)
		first := func(chosen *string, fits bool) {
			if fits && *chosen == "" {
				*chosen = name
			}
		}
		first(&starter.Repeatable, !entry.UntrustedResult || !entry.Sends)
		first(&starter.Reader, entry.UntrustedResult)
		first(&starter.Changer, entry.NeedsApproval)
		first(&starter.Sender, entry.Sends)
		if first(&starter.PathTaker, entry.PathArguments != nil); starter.PathTaker == name {
			starter.PathArgument = entry.PathArguments[0]
		}
	}
	if len(catalog) == 0 {
		return nil, errors.New("the MCP server has no tools")
	}
	var text bytes.Buffer
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	if err := encoder.Encode(map[string]any{"tools": catalog}); err != nil {
		return nil, err
	}
	starter.Catalog = text.String()
	files, err := filesOf(mcpTemplates, "mcp_starter")
	filled := map[string][]byte{pinFile: pins.Of(tools).Text()}
	asJSON := func(given any) (string, error) {
		spelt, err := json.Marshal(given)
		return string(spelt), err
	}
	for name, source := range files {
		var text bytes.Buffer
		err = errors.Join(err, template.Must(template.New(name).Funcs(template.FuncMap{"json": asJSON}).Parse(string(source))).Execute(&text, starter))
		filled[strings.TrimSuffix(name, ".tmpl")] = text.Bytes()
	}
	return filled, err
}

// foldersAmong finds the folders that a server was told to work in.
func foldersAmong(command []string) []string {
	folders := []string{}
	for i, argument := range command[min(len(command), 1):] {
		absolute, _ := filepath.Abs(argument)
		resolved, err := filepath.EvalSymlinks(absolute)
		if info, missing := os.Stat(resolved); err == nil && missing == nil && info.IsDir() && argument != "" && !slices.Contains(namesCode, command[i]) {
			folders = append(folders, resolved)
		}
	}
	return folders
}

// clientConfiguration returns the lines for a client's list of servers. Clients start one in a folder of their own choosing.
func clientConfiguration(folder string, target *mcplink.Target) (any, error) {
	self, err := os.Executable()
	folder, noFolder := filepath.Abs(folder)
	args := []string{
		"mcp-proxy", filepath.Join(folder, "manifest.yaml"), "--pins", filepath.Join(folder, pinFile),
		"--session-store", "memory", "--audit-log", filepath.Join(folder, "audit.jsonl"), "--resources", "off", "--prompts", "off",
		"--audit-attribute", "server=" + filepath.Base(folder),
	}
	if person, err := user.Current(); err == nil {
		args = append(args, "--audit-attribute", "user="+person.Username)
	}
	if target.Upstream != "" {
		args = append(args, "--upstream", target.Upstream)
	} else {
		args = append(args, "--")
	}
	for i, argument := range target.Command {
		if _, missing := os.Stat(argument); !errors.Is(missing, fs.ErrNotExist) && (i > 0 && target.Command[i-1] != "-m" || filepath.Base(argument) != argument) {
			argument, _ = filepath.Abs(argument)
		}
		args = append(args, argument)
	}
	type server struct {
		Command string   `json:"command"`
		Args    []string `json:"args"`
	}
	return map[string]any{"mcpServers": map[string]server{filepath.Base(folder): {self, args}}}, errors.Join(err, noFolder)
}
