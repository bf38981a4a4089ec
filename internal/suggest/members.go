package suggest

import (
	"reflect"
	"strings"
)

// MemberNames lists the names that a struct has in JSON.
func MemberNames(structType reflect.Type) (names []string) {
	for _, field := range reflect.VisibleFields(structType) {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" {
			names = append(names, name)
		}
	}
	return names
}
