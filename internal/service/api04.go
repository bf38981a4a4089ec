package service

import (
	"cmp"
	"strings"

	jsonv2 "github.com/go-json-experiment/json"

	"github.com/libacs/libacs/internal/api04"
	"github.com/libacs/libacs/internal/fault"
	"github.com/libacs/libacs/internal/load"
	"github.com/libacs/libacs/internal/manifest"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

// These are the operations of the 0.4 SDK. Their answers keep the order of that SDK's members.

func (c call) replyInOrder(returned any) ([]byte, error) {
	text, err := jsonv2.Marshal(returned)
	return append(c.dst, text...), err
}

// compose04 reads a manifest and its parents, and none of its policies.
func compose04(c call, arguments value.Value) (*manifest.Manifest, error) {
	settings, err := api04.ReadSettings(arguments)
	if err != nil {
		return nil, err
	}
	var source wire.Source
	if arguments.Decode(&source) != nil {
		return nil, errManifestText
	}
	loaded, err := load.Load(c.ctx, source, load.Options{
		Limits: settings.Over(wire.Limits{}.WithDefaults()), BuiltinPolicy: func(string) bool { return false }, API04: settings,
	})
	if err != nil {
		return nil, err
	}
	return loaded.Manifest, nil
}

type diagnostic04 struct {
	Code     string  `json:"code"`
	Message  string  `json:"message"`
	Severity string  `json:"severity"`
	Field    *string `json:"field"`
}

func diagnose04(err error) diagnostic04 {
	failure := fault.From(err, wire.ManifestInvalid)
	found := diagnostic04{Code: failure.Reason, Message: strings.TrimPrefix(failure.Error(), failure.Reason+": "), Severity: "error"}
	// A problem with one field starts with its path.
	if field, _, hasField := strings.Cut(failure.Diagnostics[0].Message, ": "); hasField && failure.Reason == wire.ManifestInvalid && !strings.Contains(field, " ") {
		found.Field = &field
	}
	return found
}

// validate04 returns a manifest's mistakes. Its error is for a manifest that it could not judge.
func validate04(c call, arguments value.Value) ([]byte, error) {
	text, isText := arguments.Get("manifest").AsString()
	_, err := compose04(c, arguments)
	found, isPartial := []diagnostic04{}, err != nil && isText && hasParents(text)
	if err != nil && fault.From(err, wire.ManifestInvalid).Reason != wire.ManifestInvalid {
		return nil, err
	}
	if isPartial {
		found = append(found, diagnose04(fault.New(wire.ManifestInvalid, "extends: a manifest with parents can only be validated as a file")))
	} else if err != nil {
		found = append(found, diagnose04(err))
	}
	return c.replyInOrder(map[string]any{"diagnostics": found, "has_parents": isPartial})
}

func hasParents(text string) bool {
	root, _ := manifest.ParseText(text)
	return root.Get("extends").Kind() == value.KindArray && len(root.Get("extends").Elements) > 0 && manifest.CheckShape(root) == nil
}

// compile04 is validate04 with the policies. A host could still bring its own annotators, and run its custom policies.
func compile04(c call, arguments value.Value) ([]byte, error) {
	settings := value.Object(members{"bundles": arguments.Get("bundles")})
	config := value.Object(members{"manifest": arguments.Get("manifest"), "api_0_4": settings, "host_annotators": value.Bool(true)})
	found := []diagnostic04{}
	if _, err := New(c.ctx, []byte(config.JSON()), Host{Getenv: func(string) string { return "" }}); err != nil {
		if found = append(found, diagnose04(err)); found[0].Code == wire.RequestInvalid {
			return nil, err
		}
	}
	return c.replyInOrder(map[string]any{"diagnostics": found})
}

func merge04(c call, arguments value.Value) ([]byte, error) {
	merged, err := compose04(c, arguments)
	if err != nil {
		return nil, err
	}
	return append(c.dst, `{"manifest":`+api04.ManifestJSON(merged.Root)+`}`...), nil
}

func parse04(c call, arguments value.Value) ([]byte, error) {
	settings, err := api04.ReadSettings(arguments)
	if err != nil {
		return nil, err
	}
	text := arguments.Get("manifest").Str()
	root, err := manifest.Parse(manifest.TextName, text, settings.Over(wire.Limits{}).MaxMergedManifestBytes)
	if err == nil {
		err = cmp.Or(settings.CheckSize(text, root), manifest.CheckShape(root))
	}
	if err != nil {
		return nil, err
	}
	return append(c.dst, `{"manifest":`+api04.ManifestJSON(root)+`}`...), nil
}

// invocations04 returns what a host's dispatcher gets at each point to warm up with.
func invocations04(c call, _ value.Value) ([]byte, error) {
	var texts []string
	for _, name := range wire.Points() {
		if point := c.current.Load().plan.Points[name]; point != nil {
			texts = append(texts, invocation04(point.Policy.Invocation, "{}", "{}"))
		}
	}
	return append(c.dst, `{"invocations":[`+strings.Join(texts, ",")+`]}`...), nil
}

// stream04 starts a stream session from a config, or makes a call on a state. A call that fails can change the state.
func stream04(c call, arguments value.Value) ([]byte, error) {
	var given struct {
		api04.StreamCall
		Config api04.StreamConfig   `json:"config"`
		State  *api04.StreamSession `json:"state"`
	}
	if arguments.Decode(&given) != nil {
		return nil, invalid("an argument has the wrong type, or is out of range")
	}
	var (
		answer struct {
			State   *api04.StreamSession `json:"state"`
			Result  any                  `json:"result"`
			Problem string               `json:"problem,omitzero"`
		}
		err error
	)
	if answer.State = given.State; given.State == nil {
		answer.State, err = api04.NewStreamSession(given.Config)
	} else {
		answer.Result, err = given.State.Call(given.StreamCall)
	}
	if err != nil {
		answer.Result, answer.Problem = nil, err.Error()
	}
	return c.replyInOrder(answer)
}
