package annotate

import (
	"regexp"

	"github.com/libacs/libacs/wire/value"
)

var (
	shownMember = regexp.MustCompile(`["']([\w-]+)["']\s*:`)
	shownObject = regexp.MustCompile(`["']\s*:[\s\[]*\{`)

	flatValue = value.MustParse(`{"anyOf":[{"type":"string"},{"type":"number"},{"type":"boolean"},{"type":"null"},
		{"type":"array","items":{"anyOf":[{"type":"string"},{"type":"number"}]}}]}`)
)

// answerSchema requires the label and permits others. Providers take no schema
// that leaves an object open.
func answerSchema(labelField string, others members) value.Value {
	others[labelField] = single("type", value.String("string"))
	return value.Object(members{
		"type": value.String("object"), "properties": value.Object(others),
		"required": stringArray([]string{labelField}), "additionalProperties": value.Bool(false),
	})
}

// promptSchema keeps the members that prompt shows, since a policy may read them
// in raw. It is absent for a prompt with nested objects, whose shape it cannot tell.
func promptSchema(prompt, labelField string) value.Value {
	if shownObject.MatchString(prompt) {
		return value.Value{}
	}
	shown := members{}
	for _, match := range shownMember.FindAllStringSubmatch(prompt, -1) {
		shown[match[1]] = flatValue
	}
	return answerSchema(labelField, shown)
}
