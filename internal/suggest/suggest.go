// Package suggest finds the name that a misspelt one was meant to be.
package suggest

import (
	"fmt"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Nearest returns the known name closest to name, if one is close enough to be
// worth offering.
func Nearest(name string, known []string) (string, bool) {
	best, bestDistance := "", min(max(len(name)/3, 2), 5)+1
	for _, candidate := range known {
		if d := distance(name, candidate, bestDistance); d < len(candidate) && (d < bestDistance || d == bestDistance && candidate < best) {
			best, bestDistance = candidate, d
		}
	}
	return best, best != ""
}

// Hint returns `; did you mean "x"?`, or "" if no known name is close.
func Hint(name string, known []string) string {
	if nearest, ok := Nearest(name, known); ok {
		return fmt.Sprintf("; did you mean %q?", nearest)
	}
	return ""
}

// Typo returns the known name that is one slip away from name: a letter added,
// lost or changed, two neighbours swapped, or another case. A known name is no typo.
func Typo(name string, known []string) (string, bool) {
	meant := ""
	for _, candidate := range known {
		if candidate == name {
			return "", false
		}
		if meant == "" && distance(name, candidate, 1) <= 1 {
			meant = candidate
		}
	}
	return meant, meant != ""
}

// distance may return any larger number for a distance over limit, which keeps
// long names cheap.
func distance(a, b string, limit int) int {
	const longestName = 256
	if len(a) > longestName || max(len(a)-len(b), len(b)-len(a)) > limit {
		return limit + 1
	}
	a, b = strings.ToLower(a), strings.ToLower(b)
	if swapped(a, b) {
		return 1
	}
	return levenshtein.ComputeDistance(a, b)
}

func swapped(a, b string) bool {
	for i := 0; len(a) == len(b) && i+1 < len(a); i++ {
		if a[i] != b[i] {
			return a[i] == b[i+1] && a[i+1] == b[i] && a[i+2:] == b[i+2:]
		}
	}
	return false
}
