package rego

import (
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/libacs/libacs/internal/fault"
	"github.com/libacs/libacs/wire"
)

// OPA hashes strings without a secret, so keys can be made to share one hash, and
// building their object then takes quadratic time that nothing interrupts.
const (
	alwaysCheapKeys = 256
	maxEqualHashes  = 16
)

// collide reorders hashes.
func collide(hashes []int) bool {
	slices.Sort(hashes)
	for i := maxEqualHashes; i < len(hashes); i++ {
		if hashes[i] == hashes[i-maxEqualHashes] {
			return true
		}
	}
	return false
}

var errCollidingKeys = fault.New(wire.ResourceLimitExceeded, "an object in the policy input has keys that were made to share a hash")

// refuseCollidingKeys unwinds to inputTerms.convert, which spares every step of
// the conversion an error result.
func refuseCollidingKeys(members [][2]*ast.Term) {
	if len(members) <= alwaysCheapKeys {
		return
	}
	hashes := make([]int, len(members))
	for i, member := range members {
		hashes[i] = member[0].Hash()
	}
	if collide(hashes) {
		panic(errCollidingKeys)
	}
}

// catchCollidingKeys must be deferred.
func catchCollidingKeys(err *error) {
	if cause := recover(); cause == any(errCollidingKeys) {
		*err = errCollidingKeys
	} else if cause != nil {
		panic(cause)
	}
}
