package rego

import (
	"slices"
	"strings"
	"testing"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/stretchr/testify/assert"
)

// These need no entry in caps.go, for the reason given.
var uncappedBuiltins = map[string]string{
	"it compares, selects or gives a small result": `
		eq assign equal neq lt lte gt gte internal.member_2 internal.member_3 count max min sum all any type_name
		is_array is_boolean is_null is_number is_object is_set is_string object.get object.subset
		cast_array cast_boolean cast_null cast_object cast_set cast_string
		contains startswith endswith indexof strings.count strings.any_prefix_match strings.any_suffix_match
		base64.is_valid json.is_valid uri.is_valid semver.compare semver.is_valid rand.intn uuid.parse uuid.rfc4122
		net.cidr_contains net.cidr_intersects net.cidr_is_valid net.cidr_overlap
		time.add_date time.clock time.date time.diff time.now_ns time.parse_duration_ns time.parse_ns time.parse_rfc3339_ns time.weekday
		crypto.hmac.equal crypto.hmac.md5 crypto.hmac.sha1 crypto.hmac.sha256 crypto.hmac.sha512 crypto.md5 crypto.sha1 crypto.sha256
		io.jwt.verify_eddsa io.jwt.verify_es256 io.jwt.verify_es384 io.jwt.verify_es512 io.jwt.verify_hs256 io.jwt.verify_hs384
		io.jwt.verify_hs512 io.jwt.verify_ps256 io.jwt.verify_ps384 io.jwt.verify_ps512 io.jwt.verify_rs256 io.jwt.verify_rs384 io.jwt.verify_rs512`,
	"its result is a small multiple of its arguments at most": `
		abs ceil floor round plus minus rem bits.and bits.negate bits.or bits.rsh bits.xor format_int
		and or intersection union set_diff sort array.reverse array.slice net.cidr_merge
		object.filter object.keys object.remove object.union object.union_n
		lower upper substring strings.reverse trim trim_left trim_prefix trim_right trim_space trim_suffix time.format
		base64.decode base64url.decode hex.decode json.pointer_escape uri.parse urlquery.decode urlquery.decode_object
		crypto.parse_private_keys crypto.x509.parse_and_verify_certificates crypto.x509.parse_and_verify_certificates_with_options
		crypto.x509.parse_certificate_request crypto.x509.parse_certificates crypto.x509.parse_keypair crypto.x509.parse_rsa_private_key
		io.jwt.encode_sign_raw`,
	"our version of it bounds itself": `
		walk graph.reachable re_match regex.match regex.split regex.find_n regex.find_all_string_submatch_n regex.replace
		acs.combine.verdict acs.combine.transforms acs.egress.allowed acs.egress.host acs.redact.apply acs.redact.found acs.text.contains_any acs.text.normalize
		acs.text.contains_any_word acs.messages.read acs.messages.redact_text acs.messages.text_of
		acs.session.fact acs.history.select acs.history.total acs.provenance.unvouched
		acs.shell.parse acs.shell.matches acs.path.touched acs.path.matches acs.path.outside`,
	"it is compiled away, or does nothing here": `print internal.print internal.test_case trace rego.metadata.chain rego.metadata.rule`,
}

// An upgrade of OPA that adds a built-in fails here, until it is capped or listed.
func TestEveryBuiltinIsClassified(t *testing.T) {
	uncapped := slices.Clone(reachingBuiltins)
	for _, names := range uncappedBuiltins {
		uncapped = append(uncapped, strings.Fields(names)...)
	}
	for _, builtin := range ast.BuiltinMap {
		assert.NotEqual(t, isCapped(builtin.Name), slices.Contains(uncapped, builtin.Name), "%s must be either capped or listed", builtin.Name)
	}
	for _, name := range uncapped {
		assert.Contains(t, ast.BuiltinMap, name)
	}
}

func TestOurNamesLeadToNoRefusedBuiltin(t *testing.T) {
	for _, name := range reachingBuiltins {
		assert.NotContains(t, fastBuiltins(), ourName(name))
	}
	assert.NotContains(t, ourDeclarations(), steerBuiltin.Decl.Name)
}
