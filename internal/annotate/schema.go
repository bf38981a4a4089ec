package annotate

import "github.com/libacs/libacs/wire/value"

// answerSchema has only the label, because providers take no schema that leaves an object open.
func answerSchema(labelField string) value.Value {
	return value.Object(members{
		"type": value.String("object"), "properties": single(labelField, single("type", value.String("string"))),
		"required": stringArray([]string{labelField}), "additionalProperties": value.Bool(false),
	})
}
