package wire

import "github.com/libacs/libacs/wire/value"

// A result is written on every decision, so these encoders avoid reflection.

// MarshalJSON writes the result without its policy input.
func (r Result) MarshalJSON() ([]byte, error) {
	return append(r.AppendMembers([]byte{'{'}), '}'), nil
}

// AppendMembers appends the result's JSON members, without braces and without
// the policy input.
func (r *Result) AppendMembers(dst []byte) []byte {
	dst = r.Verdict.appendJSON(append(dst, `"verdict":`...))
	dst = append(append(dst, `,"transformed_policy_target":`...), r.TransformedTarget.JSON()...)
	dst = append(append(dst, `,"transformed_policy_target_applied":`...), value.Bool(r.TransformedTarget.Exists()).JSON()...)
	dst = appendIdentity(append(dst, `,"input_identity":`...), r.InputIdentity)
	dst = appendIdentity(append(dst, `,"enforced_identity":`...), r.EnforcedIdentity)
	dst = appendIdentity(append(dst, `,"action_identity":`...), r.EnforcedIdentity)
	if len(r.Diagnostics) > 0 {
		dst = appendList(append(dst, `,"diagnostics":`...), r.Diagnostics, appendPlain)
	}
	return dst
}

func (v *Verdict) appendJSON(dst []byte) []byte {
	dst = value.AppendString(append(dst, `{"decision":`...), string(v.Decision))
	if v.Reason != nil {
		dst = value.AppendString(append(dst, `,"reason":`...), *v.Reason)
	}
	if v.Message != nil {
		dst = value.AppendString(append(dst, `,"message":`...), *v.Message)
	}
	if v.Transform != nil {
		dst = value.AppendString(append(dst, `,"transform":{"path":`...), v.Transform.Path)
		dst = append(append(append(dst, `,"value":`...), v.Transform.Value.JSON()...), '}')
	}
	if v.Evidence != nil {
		dst = appendPlain(append(dst, `,"evidence":`...), v.Evidence)
	}
	if len(v.ResultLabels) > 0 {
		dst = appendList(append(dst, `,"result_labels":`...), v.ResultLabels, value.AppendString)
	}
	if len(v.Warnings) > 0 {
		dst = appendList(append(dst, `,"warnings":`...), v.Warnings, appendPlain)
	}
	return append(dst, '}')
}

func appendIdentity(dst []byte, identity string) []byte {
	if identity == "" {
		return append(dst, "null"...)
	}
	// An identity has nothing to escape.
	return append(append(append(dst, '"'), identity...), '"')
}

func appendList[T any](dst []byte, items []T, appendItem func([]byte, T) []byte) []byte {
	dst = append(dst, '[')
	for i, item := range items {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = appendItem(dst, item)
	}
	return append(dst, ']')
}

// appendPlain writes a struct of strings and integers, which cannot fail.
func appendPlain[T any](dst []byte, item T) []byte {
	encoded, _ := value.From(item)
	return append(dst, encoded.JSON()...)
}
