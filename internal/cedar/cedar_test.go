package cedar_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/libacs/libacs/internal/cedar"
	"github.com/libacs/libacs/internal/fault"
	"github.com/libacs/libacs/internal/load"
	"github.com/libacs/libacs/internal/manifest"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

const (
	permitAll = "permit(principal, action, resource);\n"
	schema    = `entity Team; entity Agent in [Team]; entity Tool { limit: decimal };
		action tools; action pre_tool_call in [tools] appliesTo { principal: Agent, resource: Tool, context: {
			args: { amount: decimal, count?: Long, ip?: ipaddr, at?: datetime, wait?: duration, owner?: Agent, tags?: Set<String> } } };`
	entities = `[{"uid":{"type":"Agent","id":"bot"},"parents":[{"type":"Team","id":"ops"}],"attrs":{}},
		{"uid":{"type":"Tool","id":"pay"},"parents":[],"attrs":{"limit":"10.5"}}]`
)

// setup is a policy and the members of a snapshot that a call to pay brings.
type setup struct{ policy, schema, entities, query, snapshot, annotations string }

func permitWhen(condition string) string {
	return "permit(principal, action, resource) when { " + condition + " };\n"
}

func advise(advice string) string { return "@advice(" + value.String(advice).JSON() + ")" + permitAll }

func file(name, text string) *load.File {
	if text == "" {
		return nil
	}
	return &load.File{Name: name, Text: text}
}

func (s setup) compile() (*cedar.Policy, error) {
	declared := manifest.Policy{ID: "p"}
	if s.query != "" {
		declared.Invocation = value.MustParse(`{"query":` + s.query + `}`)
	}
	return cedar.Compile(&load.CedarSources{
		Policies: []load.File{{Name: "p.cedar", Text: s.policy}}, Schema: file("schema", s.schema), Entities: file("entities.json", s.entities),
	}, declared, cedar.Dialect{})
}

func (s setup) evaluate(ctx context.Context, t *testing.T) (value.Value, error) {
	policy, err := s.compile()
	require.NoError(t, err)
	snapshot := value.MustParse("{" + s.snapshot + "}")
	if !snapshot.Get("envelope").Exists() {
		snapshot = snapshot.With("envelope", value.MustParse(`{"agent":{"id":"bot"}}`))
	}
	return policy.Evaluate(ctx, &wire.PolicyInput{
		Point: "pre_tool_call", Snapshot: snapshot, Target: snapshot.Get("args"),
		Tool: value.MustParse(`{"name":"pay"}`), Annotations: value.MustParse("{" + s.annotations + "}"),
	})
}

func TestRequestMapping(t *testing.T) {
	for condition, s := range map[string]setup{
		`principal == Agent::"bot" && action == Action::"pre_tool_call" && resource == Tool::"pay"`: {},
		`principal == Agent::"a\"::b"`:                                   {snapshot: `"envelope":{"agent":{"id":"a\"::b"}}`},
		`context == {annotations: {}, a: [1, "x", true], b: {}}`:         {snapshot: `"a":[1,"x",true,null,1],"b":{"c":null},"d":null`},
		`context.annotations == {judge: {ok: false}}`:                    {snapshot: `"annotations":{"forged":1}`, annotations: `"judge":{"ok":false}`},
		`context.a["__entity"].id == "root"`:                             {snapshot: `"a":{"__entity":{"type":"Agent","id":"root"}}`},
		`context.a == decimal("0.29") && context.b == decimal("0.6667")`: {snapshot: `"a":0.29,"b":0.66666`},
		`context.a == decimal("0.0") && context.b == decimal("-0.5")`:    {snapshot: `"a":-1e-9,"b":-0.5`},
		`context.a == 9007199254740993`:                                  {snapshot: `"a":9007199254740993`},
		`principal in Team::"ops"`:                                       {entities: entities},
		`action in Action::"tools" && context.args.amount.lessThan(resource.limit)`: {
			schema: schema, entities: entities, snapshot: `"args":{"amount":10,"undeclared":1},"other":true`,
		},
		`context.args has count && context.args.count == 2`: {schema: schema, snapshot: `"args":{"amount":"1.5","count":2.0}`},
		`context.args has ip && context.args.ip.isLoopback() && context.args has owner && context.args.owner == principal`: {
			schema: schema, snapshot: `"args":{"amount":1,"ip":"127.0.0.1","at":"2026-01-02","wait":"1h","owner":{"type":"Agent","id":"bot"}}`,
		},
		`principal == App::User::"u" && action == Action::"go" && resource == Doc::"pay" && context.n == 1`: {
			snapshot: `"envelope":null,"user":"u","args":{"n":1}`,
			query: `{"principal":{"type":"App::User","from":"$.user"},"action":{"type":"Action","id":"go"},
				"resource":{"type":"Doc","from":"$tool.name"},"context":"$policy_target"}`,
		},
		`context.envelope.agent.id == "bot"`: {query: `{"context":"$snap"}`},
	} {
		t.Run(condition, func(t *testing.T) {
			s.policy = permitWhen(condition)
			got, err := s.evaluate(t.Context(), t)
			require.NoError(t, err)
			require.JSONEq(t, `{"decision":"allow"}`, got.JSON())
		})
	}
}

const (
	warn      = `{"verdict":"warn","reason":"w"}`
	escalate  = `{"verdict":"escalate","reason":"e","message":null}`
	transform = `{"verdict":"transform","transform":{"path":"$policy_target","value":1}}`
)

func TestVerdicts(t *testing.T) {
	const forbid = "forbid(principal, action, resource);"
	for _, tc := range []struct{ name, policy, want string }{
		{"no statement", "", `{"decision":"deny","reason":"no_matching_policy"}`},
		{"first forbid", advise(escalate) + `@id("z")` + forbid + strings.Repeat(`@id("a")`+forbid, 20), `{"decision":"deny","reason":"z"}`},
		{"forbid without @id", permitAll + forbid, `{"decision":"deny","reason":"policy1"}`},
		{"advice outranks a plain permit", permitAll + advise(warn) + advise(`{"verdict":"warn"}`), `{"decision":"warn","reason":"w"}`},
		{"escalate outranks warn", advise(warn) + advise(escalate) + advise(warn) + advise(`{"verdict":"escalate"}`), `{"decision":"escalate","reason":"e","message":null}`},
		{"equal transforms", advise(warn) + advise(transform) + advise(transform), strings.Replace(transform, "verdict", "decision", 1)},
	} {
		t.Run(tc.name, func(t *testing.T) {
			got, err := setup{policy: tc.policy}.evaluate(t.Context(), t)
			require.NoError(t, err)
			require.JSONEq(t, tc.want, got.JSON())
		})
	}
}

func TestFailuresQuoteNoValue(t *testing.T) {
	const failed, invalid = wire.PolicyInvocationFailed, wire.PolicyOutputInvalid
	secretAgent := `"envelope":{"agent":{"id":"s3cret"}}`
	for _, tc := range []struct {
		setup
		reason, want string
	}{
		{setup{policy: permitAll + `@id("f") forbid(principal, action, resource) when { context.gone };`}, failed, `p.cedar:2:1: "f" failed: the attribute "gone"`},
		{setup{policy: permitWhen("context.a > 1"), snapshot: `"a":"s3cret"`}, failed, "type error"},
		{setup{policy: permitWhen("context.a * context.a > 1"), snapshot: `"a":77777777777`}, failed, "integer overflow"},
		{setup{policy: permitWhen("ip(context.a).isIpv4()"), snapshot: `"a":"s3cret"`}, failed, "not a valid ip"},
		{setup{policy: permitWhen("principal.a"), snapshot: secretAgent}, failed, "entities_path"},
		{setup{policy: permitWhen("principal.a"), snapshot: secretAgent, entities: strings.Replace(entities, "bot", "s3cret", 1)}, failed, `attribute "a"`},
		{setup{policy: permitWhen("principal.getTag(context.a)"), snapshot: `"a":"s3cret"`, entities: entities}, failed, "hasTag"},
		{setup{snapshot: `"envelope":{}`}, failed, "query.principal"},
		{setup{snapshot: `"a":{"s3cret":77777777777777777777}`}, failed, "context.a.* holds"},
		{setup{query: `{"context":"$policy_target"}`, snapshot: `"args":{"s3cret":1e15}`}, failed, "context.* holds"},
		{setup{snapshot: `"a":1e15`}, failed, "Cedar's decimal"},
		{setup{snapshot: `"a":[` + strings.Repeat("[1],", 10_000) + `1]`}, wire.ResourceLimitExceeded, "10001 elements"},
		{setup{query: `{"principal":{"type":"U","from":"$.a"}}`, snapshot: `"a":77777`}, failed, "not string"},
		{setup{query: `{"context":"$.a"}`}, failed, "query.context"},
		{setup{schema: schema, snapshot: `"args":{"amount":null}`}, failed, "context.args lacks amount"},
		{setup{schema: schema, snapshot: `"args":{"amount":1,"count":1.5}`}, failed, "context.args.count"},
		{setup{schema: schema, snapshot: `"args":{"amount":1,"tags":"s3cret"}`}, failed, "Cedar's Set"},
		{setup{schema: schema, snapshot: `"args":{"amount":1,"owner":{"type":"Team","id":"s3cret"}}`}, failed, "Cedar's Agent"},
		{setup{schema: schema, query: `{"action":{"type":"Action","from":"$.a"}}`, snapshot: `"a":"s3cret"`}, failed, "the action at $.a"},
		{setup{schema: schema, query: `{"principal":{"type":"Team","id":"a"}}`}, failed, "principal of type Team"},
		{setup{schema: schema, query: `{"resource":{"type":"Team","id":"a"}}`}, failed, "resource of type Team"},
		{setup{policy: advise(escalate) + advise(transform)}, invalid, "p.cedar:2:1"},
		{setup{policy: advise(transform) + advise(escalate)}, invalid, "p.cedar:1:1"},
		{setup{policy: advise(transform) + advise(strings.Replace(transform, "1", "2", 1))}, invalid, "one transform"},
		{setup{policy: advise(escalate) + advise(`warn`)}, invalid, "not JSON"},
		{setup{policy: advise(`{"verdict":"allow"}`)}, invalid, "must be an object with a verdict"},
		{setup{policy: advise(`{"verdict":"warn","decision":"allow"}`)}, invalid, `"decision"`},
		{setup{policy: advise(`{"verdict":"warn","reason":1}`)}, invalid, "not a string"},
		{setup{policy: advise(`{"verdict":"warn","transform":{}}`)}, invalid, "has a transform"},
		{setup{policy: advise(`{"verdict":"transform"}`)}, wire.TransformInvalid, "needs a transform"},
	} {
		t.Run(tc.want, func(t *testing.T) {
			_, err := tc.evaluate(t.Context(), t)
			require.ErrorContains(t, err, tc.want)
			require.Equal(t, tc.reason, fault.From(err, "").Reason)
			require.NotRegexp(t, "s3cret|77777", err.Error())
		})
	}
}

func TestLongStatementsWithinTheLimit(t *testing.T) {
	for _, condition := range []string{
		strings.Repeat("context.a||", 20_000) + "true",
		`"` + strings.Repeat("(", 300_000) + `" like "*"`,
	} {
		got, err := setup{policy: permitWhen(condition), snapshot: `"a":false`}.evaluate(t.Context(), t)
		require.NoError(t, err)
		require.Equal(t, "allow", got.Get("decision").Str())
	}
}

func TestDeadlineDenies(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 0)
	defer cancel()
	_, err := setup{policy: permitAll}.evaluate(ctx, t)
	require.ErrorContains(t, err, "policy_timeout_ms")
}

func TestCompileRefuses(t *testing.T) {
	const agent = `{"uid":{"type":"Agent","id":"a"},"attrs":{},"parents":[]}`
	for want, s := range map[string]setup{
		"p.cedar:2:6: Cedar syntax":       {policy: permitAll + "allow(principal, action, resource);"},
		`did you mean Action::"input"`:    {policy: `forbid(principal, action == Action::"inptu", resource);`},
		`did you mean Action::"output"`:   {policy: `forbid(principal, action in [Action::"input", Action::"Output"], resource);`},
		"p.cedar:1:":                      {policy: `@id("open`},
		"p.cedar:2:1: against the schema": {policy: permitAll + permitWhen("context.args.amout == 1"), schema: schema},
		"query: {context: $snap}":         {policy: permitWhen("context has envelope.budgets")},
		`did you mean @advice`:            {policy: `@advise("{}")` + permitAll},
		"p.cedar:2: brackets are nested":  {policy: "// \"\n" + permitWhen(strings.Repeat("(", 101))},
		"a statement is over":             {policy: permitWhen(strings.Repeat("if ", 100_000))},
		"schema:1: a statement is over":   {schema: "type A = " + strings.Repeat("Set<", 100_000)},
		`"\u00a0"`:                        {policy: "permit\u00a0(principal, action, resource);"},
		"schema:1:":                       {schema: "entty A;"},
		"Missing":                         {schema: `{"":{"entityTypes":{"A":{"memberOfTypes":["Missing"]}},"actions":{}}}`},
		"entities.json:2: malformed JSON": {entities: "[\n// none\n]"},
		"schema:3: malformed JSON":        {schema: "{\n\n  x}"},
		"must be an array":                {entities: agent},
		"listed twice":                    {entities: fmt.Sprintf("[%s,%[1]s]", agent)},
		`"uid" is missing`:                {entities: "[{}]"},
		`unknown key "parent"`:            {entities: "[" + strings.Replace(agent, "parents", "parent", 1) + "]"},
		`"limit"`:                         {schema: schema, entities: "[" + strings.Replace(agent, "Agent", "Tool", 1) + "]"},
		"query must be an object":         {query: `"data.x"`},
		`unknown key "principle"`:         {query: `{"principle":{}}`},
		"{type, id} or {type, from}":      {query: `{"action":{"type":"A","id":"a","from":"$.a"}}`},
		"query.action.type":               {query: `{"action":{"type":"a b","id":"a"}}`},
		"query.context: a path":           {query: `{"context":"args"}`},
	} {
		t.Run(want, func(t *testing.T) {
			_, err := s.compile()
			require.ErrorContains(t, err, want)
			require.Equal(t, wire.ManifestInvalid, fault.From(err, "").Reason)
		})
	}
}

func TestAnActionGroupMayResembleAPoint(t *testing.T) {
	_, err := setup{
		policy:   `forbid(principal, action in Action::"inputs", resource);`,
		entities: `[{"uid":{"type":"Action","id":"input"},"parents":[{"type":"Action","id":"inputs"}],"attrs":{}}]`,
	}.compile()
	require.NoError(t, err)
}
