package validate_test

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func (v variant) near(files ...string) variant {
	v.files = map[string]string{}
	for i := 0; i < len(files); i += 2 {
		v.files[files[i]] = files[i+1]
	}
	return v
}

func TestShadowedBranches(t *testing.T) {
	chain := func(first, second string) variant {
		return when(`level == 2`).and("level := 1 if { " + first + " } else := 2 if { " + second + " }")
	}
	requireWarnings(t, map[string]slip{
		"a lower bound first":   {chain(`args.n > 100`, `args.n > 1000`), "branch_shadowed", "line 7"},
		"the same bound":        {chain(`args.n <= 5`, `args.a; args.n < 5`), "branch_shadowed", "narrower"},
		"a shorter prefix":      {chain(`startswith(args.a, "/a")`, `startswith(args.a, "/a/b")`), "branch_shadowed", "narrower"},
		"more tools":            {chain(`input.tool.name in {"shell", "fetch"}`, `input.tool.name == "shell"; args.a`), "branch_shadowed", "narrower"},
		"the same helper":       {chain(`odd`, `odd; args.n > 1`).and("odd if args.a\nodd if args.b"), "branch_shadowed", "narrower"},
		"bounds in the catalog": {chain(`args.amount > input.tool.limit`, `args.amount > input.tool.most`).editing("limit: 100", "limit: 100\n    most: 500"), "branch_shadowed", "narrower"},
		"no condition":          {chain(`true`, `args.a`), "branch_shadowed", "narrower"},
		"bounds in a function":  {when(`f(args.n) == 2`).and("f(n) := 1 if n > 1 else := 2 if n > 5"), "branch_shadowed", "narrower"},
	})
	requireQuiet(t, map[string]variant{
		"the higher bound first":        chain(`args.n > 1000`, `args.n > 100`),
		"a bound that is included":      chain(`args.n > 5`, `args.n >= 5`),
		"one more condition":            chain(`args.n > 1; args.a`, `args.n > 5`),
		"two elements":                  chain(`args.a[_] > 1`, `args.b[_] > 5`),
		"ordered bounds in the catalog": chain(`args.amount > input.tool.most`, `args.amount > input.tool.limit`).editing("limit: 100", "limit: 100\n    most: 500"),
		"a switch":                      chain(`on`, `args.a`).and("on := true"),
		"a value that may be unset":     when(`n > 1`).and("n := args.n if true else := 0"),
	})
}

func TestFilesNearTheManifest(t *testing.T) {
	const more = "package guard\nfindings contains {\"decision\": \"deny\"} if input.snapshot.a\n"
	const other = "agent_control_specification_version: 0.3.1-beta\npolicies: {p: {type: rego, bundle: second}}"
	optional := when(`args.a in object.get(data.limits, "banned", [])`)
	cedar := rules("").editing("type: rego, bundle: policy, query: data.guard.verdict", "type: cedar, policy_path: cedar/a.cedar")
	requireWarnings(t, map[string]slip{
		"a module beside it":       {rules("").near("more.rego", more), "file_not_loaded", "package guard"},
		"another deciding package": {rules("").near("rules/a.rego", "package a\ndeny if input.tool.name == `shell`"), "file_not_loaded", "package a"},
		"a sibling of a listed one": {
			rules("").editing("bundle: policy", "data_paths: [policy/guard.rego]").near("policy/more.rego", more), "file_not_loaded", "data_paths",
		},
		"no extension":         {rules("").beside("more", "# Rules\n"+more), "file_not_loaded", "ends in .rego"},
		"another extension":    {rules("").beside("more.policy", more), "file_not_loaded", "ends in .rego"},
		"data behind fallback": {optional.near("data/limits.yaml", "banned: [a]"), "file_not_loaded", `"banned"`},
		"a sibling in Cedar": {
			cedar.near("policy/guard.rego", "", "cedar/a.cedar", "permit (principal, action, resource);", "cedar/b.cedar", "forbid (principal, action, resource);"),
			"file_not_loaded", "policy_path",
		},
	})
	requireQuiet(t, map[string]variant{
		"another manifest's bundle": rules("").near("other.yaml", other, "second/a.rego", more),
		"another project":           rules("").near("sub/manifest.yaml", other, "sub/a.rego", more),
		"tests and tools":           rules("").near("a_test.rego", more, "tests/a.rego", more, ".git/a.rego", more, "node_modules/a/a.rego", more),
		"Rego for something else":   rules("").near("k8s/a.rego", "package main\ndeny contains 1 if input.kind == `Pod`"),
		"a far folder":              rules("").near("a/b/c/d/a.rego", more),
		"a copy":                    rules("").near("copy.rego", guardHeader),
		"other data":                optional.near("settings.json", `{"port": 1, "limits": {"daily": 6}}`),
		"prose":                     rules("").beside("NOTES", "package these rules with care"),
	})
}

func TestLibraryResults(t *testing.T) {
	requireWarnings(t, map[string]slip{
		"a provider's member":    {when(`some c in lib.messages.tool_calls; c.function.name == "a"`), "library_member_unknown", "args, id, name"},
		"content for text":       {when(`contains(lib.messages.of(args)[_].content, "a")`), "library_member_unknown", `"content"`},
		"another role":           {when(`some m in lib.messages.list; m.role in {"human", "tool"}`), "argument_value_unknown", `"system", "user"`},
		"a role in the list":     {when(`"ai" in lib.messages.roles`), "argument_value_unknown", `"ai"`},
		"in on the text":         {when(`"a" in lib.messages.text`), "type_mismatch", "use contains"},
		"a name in the calls":    {when(`"shell" in lib.messages.tool_calls`), "type_mismatch", "object"},
		"a swapped search":       {when(`contains("a", lib.messages.last_user_text)`), "arguments_swapped", "contains"},
		"a verdict as a test":    {when(`not lib.egress.verdict(["a.com"])`), "condition_constant", "never holds"},
		"another decision":       {when(`lib.egress.verdict(["a.com"]).decision == "denied"`), "argument_value_unknown", `"deny"`},
		"swapped phrases":        {when(`lib.text.contains_any(["a"], args.a)`), "arguments_swapped", "second"},
		"a pattern as a phrase":  {when("lib.text.contains_any(args.a, [`drop\\s+table`])"), "pattern_syntax", "regex.match"},
		"a misspelt call":        {when(`lib.messages.tool_calls[_].name == "refnud"`), "tool_unknown", `"refund"?`},
		"a selection's member":   {when(`some c in calls; c.arguments.a`).and("calls := [c | some c in lib.messages.tool_calls]"), "library_member_unknown", "arguments"},
		"a URL for a host":       {when(`lib.egress.host(args.url) == "https://example.com"`), "condition_impossible", "separator"},
		"the user in a response": {when(`input.intervention_point == "post_model_call"; contains(lib.messages.last_user_text, "a")`).editing("input: {policy_target: $.input", "post_model_call: {policy_target: $.model_response"), "condition_impossible", "pre_model_call"},
		"an index from the end":  {when(`contains(lib.messages.list[-1].text, "a")`), "index_negative", "list[count(list) - 1]"},
		"a list as a test":       {when(`not lib.messages.tool_calls`), "condition_constant", "never holds"},
	})
	requireQuiet(t, map[string]variant{
		"known members": when(`some m in lib.messages.list; m.role == "tool"; m.tool_result.is_error; m.tool_calls[0].args.any.thing == 1; lib.messages.tool_results[_].text != ""`),
	})
}

func TestEntriesThatDiffer(t *testing.T) {
	const nested = "shell: {limit: 5, caps: {a: 1, b: 2}}\n  sh: {caps: {a: 1}, b: 2}"
	budget := rules("findings contains lib.budgets.verdict(input.tool.caps)").editing("shell: {}", "shell: {caps: {token_count: 5}}")
	both := when(`input.intervention_point == "pre_tool_call"; input.tool.name in {"write_file", "fetch"}; contains(args.path, "..")`)
	requireWarnings(t, map[string]slip{
		"a member of no row":       {when(`some r in data.rules; r.is_blocked`), "data_unknown", `"prefix"`},
		"a misspelt one":           {when(`some r in data.rows; r.blokced; args.a == "blocked"`).beside("rows/data.json", `[{"blocked": true}]`), "data_unknown", `"blocked"?`},
		"a member one level up":    {when(`args.n > input.tool.caps.b`).editing("shell: {}", nested), "setting_misplaced", "input.tool.b"},
		"a member one level down":  {when(`args.n > input.tool.limit`).editing("shell: {}", "shell: {caps: {limit: 5}}"), "setting_misplaced", "input.tool.caps.limit"},
		"items in one":             {when(`args.a in input.tool.tags`).editing("[destructive]", `["main, release"]`), "list_item_joined", "item of its own"},
		"items in one in Rego":     {when(`some p in ["/etc/,/var/"]; startswith(args.a, p)`), "list_item_joined", "item of its own"},
		"a glob in a list":         {calling("shell", `args.a in {"main", "release/*"}`), "pattern_syntax", "glob.match"},
		"another tool's argument":  {both, "argument_unknown", "fetch has no argument path"},
		"limits that a tool lacks": {budget, "tool_member_unknown", "skips that tool"},
		"a named tool's limit":     {when(`input.tool.name in {"refund", "shell"}; input.snapshot.n > input.tool.limit`), "tool_member_unknown", "for shell"},
		"a prefix of no tool":      {when(`startswith(input.tool.name, "delete_")`), "tool_unknown", "matches"},
		"a glob of no tool":        {when(`glob.match("Write*", null, input.tool.name)`), "tool_unknown", "matches"},
		"a value of no tool":       {when(`input.tool.risk == "dangerous"`), "condition_impossible", `"high"`},
		"levels by alphabet":       {when(`input.tool.risk >= "medium"`), "type_mismatch", "alphabet"},
		"another word":             {when(`input.tool.needs_approval`).editing("shell: {}", "shell: {requires_approval: true}"), "setting_misspelt", "requires_approval"},
		"no space in YAML":         {when(`input.tool.needs_approval`).editing("shell: {}", `shell: {"needs_approval:true": null}`), "setting_misspelt", "needs_approval:true"},
		"tags in one":              {when(`"fs" in input.tool.tags`).editing("[destructive]", `["fs, db", fs]`), "list_item_joined", "item of its own"},
		"!= on a setting":          {when(`input.tool.risk != "low"`), "tool_member_unknown", "fetch or shell"},
		"in on a table":            {when(`input.tool.name in {"shell": "runs anything"}`), "type_mismatch", "values of an object"},
		"an entry's file":          {rules(`findings contains lib.egress.verdict(data.hosts)`), "egress_entry_invalid", "data.json:2"},
	})
	requireQuiet(t, map[string]variant{
		"a flag that no row sets":   when(`some r in data.rules; not r.disabled; object.get(r, "note", "") == args.a`),
		"both depths read":          when(`args.n > input.tool.caps.b`).and(when(`args.n > input.tool.b`).rules).editing("shell: {}", nested),
		"phrases with commas":       when(`args.a in {"Acme, Inc", "1,000"}; some p in ["yes, do"]; contains(args.b, p)`),
		"a value for later":         when(`input.tool.risk == "critical"`).and(when(`input.tool.risk == "high"`).rules),
		"a pattern of a tool":       when("regex.match(`^write_`, input.tool.name)"),
		"limits in a variable":      rules("findings contains lib.budgets.verdict(caps) if caps := input.tool.caps").editing(budget.old, budget.replacement),
		"a tool with no such thing": when(`input.intervention_point == "pre_tool_call"; input.tool.name in {"write_file", "fetch"}; args.force`),
		"a rule for each word":      both.and(calling("fetch", `contains(args.url, "..")`).rules),
		"a rule for any tool":       when(`contains(args.path, "..")`).and(when(`input.snapshot.n > input.tool.limit`).rules),
		"limits that are tested":    budget.and(" if input.tool.caps"),
	})
}

func TestConditionsThatLetPass(t *testing.T) {
	byDefault := func(v variant) variant { return v.editing("note: {type: string}", "note: {type: string, default: ok}") }
	requireWarnings(t, map[string]slip{
		"!= on an optional argument": {calling("refund", `lower(args.note) != "ok"`), "absence_passes", "does not require note"},
		"a test for an empty one":    {calling("refund", `count(args.note) == 0`), "absence_passes", "object.get"},
		"null for absent":            {calling("shell", `args.ticket == null`), "absence_passes", "value.ticket"},
		"the schema's default":       {byDefault(calling("refund", `args.note == "ok"`)), "absence_passes", "value.note"},
		"a helper used both ways":    {calling("shell", `far`).and(when(`not far; args.b`).rules + "far if not startswith(args.a, `/a`)"), "negation_undefined", "value.a"},
		"not of a comprehension":     {when(`not good`).and("good := [a | some a in args.a]"), "condition_constant", "never holds"},
		"not of a local one":         {when(`good := {a | some a in args.a}; not good`), "condition_constant", "never holds"},
		"not of a set rule":          {when(`not good`).and("good contains a if some a in args.a"), "condition_constant", "never holds"},
		"a bare object rule":         {when(`good`).and("good[a] := 1 if some a in args.a"), "condition_constant", "always holds"},
		"not of a count":             {when(`not count(input.snapshot.a)`), "condition_constant", "never holds"},
		"not of a fallback":          {when(`not object.get(args, "ticket", "")`), "condition_constant", "never holds"},
		"a default of text":          {when(`not ok`).and("default ok := `false`\nok if args.a"), "condition_constant", "never holds"},
		"some element differs":       {when(`not ok`).and("ok if data.words[_] != args.a"), "quantifier_mistaken", "any one element"},
		"some for every":             {when(`not ok`).and("ok if { some a in args.to; endswith(a, `@example.com`) }"), "quantifier_mistaken", "use every"},
		"every for some":             {when("every a in args.to { not endswith(a, `@example.com`) }"), "quantifier_mistaken", "use some"},
		"an assigned test":           {when(`not ok`).and("ok if { small := args.n < 5 }"), "condition_constant", "assignment"},
		"in for a key":               {calling("write_file", `"force" in args`), "type_mismatch", "not its keys"},
		"a dotted key":               {when(`object.get(args, "options.force", false)`), "input_member_unknown", `["options", "force"]`},
		"a separator in a piece":     {when(`split(args.a, " ")[0] in {"rm -rf", "dd"}`), "condition_impossible", "separator"},
		"== on a set":                {when(`args.a == {"a", "b"}`), "type_mismatch", "use in"},
		"an index for an element":    {when(`some w, _ in data.words; input.tool.name == w`), "type_mismatch", "number"},
		"a forgotten list":           {rules("blocked_tools := {`shell`}"), "rule_unused", "blocked_tools"},
		"!= true with no schema":     {calling("shell", `args.confirmed != true`), "absence_passes", "confirmed"},
		"a regex in slashes":         {when(`regex.match("/drop/i", args.a)`), "pattern_syntax", "(?i)"},
		"a folder's glob":            {when(`glob.match("/etc/*", ["/"], args.a)`), "glob_delimiter", "folder below"},
		"a tested condition":         {rules("big if args.n > 1\ntest_a if big with input as {}"), "rule_unused", "rule big"},
		"a forgotten predicate":      {rules("is_secret(path) if endswith(path, `.pem`)"), "rule_unused", "rule is_secret"},
	})
	requireQuiet(t, map[string]variant{
		"a required argument":      calling("write_file", `args.path != "a"`),
		"a bound on an option":     calling("fetch", `args.port > 1000`),
		"an option that is given":  calling("refund", `args.note != ""; args.note != "ok"`),
		"an option set to false":   calling("write_file", `args.force == false`),
		"a harmless default":       byDefault(calling("refund", `args.note != "ok"`)),
		"a rule for absence":       calling("refund", `args.note != "ok"`).and(calling("refund", `not args.note`).rules),
		"every and some":           when("not ok; some a in args.to; not endswith(a, `.com`)").and("ok if every a in args.to { endswith(a, `.org`) }\nok if { some r in input.snapshot.roles; r in {`admin`} }"),
		"an assigned test in use":  when(`small := args.n < 5; not small; some i, w in data.words; i > 0; w == args.a`),
		"a test's own predicate":   rules("is_deny(v) if v.decision == `deny`\ntest_a if is_deny(verdict)"),
		"a default that denies":    rules("findings contains v\ndefault v := {`decision`: `deny`}\nv := {`decision`: `escalate`} if { input.tool.name == `refund`; args.note != `ok` }"),
		"a member of a set":        when(`not good[args.b]; not object.get(args, "c", false)`).and("good contains a if some a in args.a"),
		"a list under a condition": when(`not good`).and("good := [a | some a in args.a] if args.b"),
		"a folder and those below": when(`some g in ["/etc/*", "/etc/**"]; glob.match(g, ["/"], args.a)`),
	})
}

func TestCedarRequestParts(t *testing.T) {
	forbid := func(query, statement string) variant {
		return rules("").editing("type: rego, bundle: policy, query: data.guard.verdict", "type: cedar, policy_path: policy/p.cedar, entities_path: policy/data.json"+query).
			withCedar("forbid (" + statement + ";")
	}
	requireWarnings(t, map[string]slip{
		"another type":          {forbid("", `principal == User::"a", action, resource)`), "principal_unknown", `Agent::"a"`},
		"a test of the type":    {forbid("", `principal, action, resource) when { principal is User }`), "principal_unknown", "write Agent"},
		"an empty group":        {forbid("", `principal in Team::"a", action, resource)`), "principal_unknown", "parent"},
		"a regex for like":      {forbid("", `principal, action, resource) when { context.a like "^/etc/.*" }`), "pattern_syntax", "plain text"},
		"bounds":                {forbid("", `principal, action, resource) when { context.n > 5 && context.n <= 5 }`), "condition_impossible", "bounds"},
		"arguments at the top":  {forbid("", `principal, action, resource) when { context has args }`), "input_member_unknown", "tool_call"},
		"an unbound annotation": {forbid("", `principal, action, resource) when { context.annotations has tox }`), "annotation_unknown", "tox"},
		"a glob for ==":         {forbid("", `principal, action, resource) when { context.tool_call.args.path == "/etc/*" }`), "pattern_syntax", "use like"},
		"a string":              {forbid("", `principal, action, resource) when { resource == "shell" }`), "type_mismatch", "entity"},
		"a catalog's member":    {forbid("", `principal, action, resource) when { resource has risk }`), "attribute_unknown", "entities_path"},
	})
	require.Empty(t, forbid(", query: {principal: {type: User, from: $.user}}", `principal is User in Group::"risky", action, resource)`).warnings(t))
}
