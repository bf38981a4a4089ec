package api04

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf16"

	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

// EvidenceTruncated is the reason of the warning that says what was cut. No policy may give it.
const EvidenceTruncated = "evidence_truncated"

const maxEvidenceBytes = 10_240

// inKeyOrder sorts by UTF-16, as RFC 8785 does.
func inKeyOrder(pointers map[string]string) []string {
	return slices.SortedFunc(maps.Keys(pointers), func(a, b string) int {
		return slices.Compare(utf16.Encode([]rune(a)), utf16.Encode([]rune(b)))
	})
}

func pointerText(name, target string) string {
	return value.String(name).JSON() + ":" + value.String(target).JSON()
}

// EvidenceJSON is in the form of RFC 8785.
func EvidenceJSON(evidence wire.Evidence) string {
	members, pointers := Members{}, []string{}
	if evidence.Artefact != nil {
		members["artefact"] = value.String(*evidence.Artefact).JSON()
	}
	for _, name := range inKeyOrder(evidence.VerificationPointers) {
		pointers = append(pointers, pointerText(name, evidence.VerificationPointers[name]))
	}
	if len(pointers) > 0 {
		members["verification_pointers"] = "{" + strings.Join(pointers, ",") + "}"
	}
	return members.JSON()
}

// CutEvidence makes a verdict's evidence fit its cap, and adds a warning if that loses any.
func CutEvidence(verdict *wire.Verdict) {
	full := *verdict.Evidence
	text := EvidenceJSON(full)
	if len(text) <= maxEvidenceBytes {
		return
	}
	kept, artefact := wire.Evidence{Artefact: full.Artefact, VerificationPointers: map[string]string{}}, "the artefact was kept"
	if full.Artefact == nil {
		artefact = "there was no artefact"
	} else if len(EvidenceJSON(kept)) > maxEvidenceBytes {
		kept.Artefact, artefact = nil, "the artefact was dropped"
	}
	// Each pointer is counted with a comma, of which the first needs one only after an artefact.
	size := len(EvidenceJSON(kept)) + len(`"verification_pointers":{}`)
	if kept.Artefact == nil {
		size--
	}
	for _, name := range inKeyOrder(full.VerificationPointers) {
		if size += 1 + len(pointerText(name, full.VerificationPointers[name])); size > maxEvidenceBytes {
			break
		}
		kept.VerificationPointers[name] = full.VerificationPointers[name]
	}
	message := fmt.Sprintf("the evidence had %d bytes, over the cap of %d; %s, and %d of %d pointers remain; the whole was sha256:%x",
		len(text), maxEvidenceBytes, artefact, len(kept.VerificationPointers), len(full.VerificationPointers), sha256.Sum256([]byte(text)))
	verdict.Evidence, verdict.Warnings = &kept, append(verdict.Warnings, wire.Warning{Reason: new(EvidenceTruncated), Message: &message})
}
