package canonical

import (
	"strings"

	"github.com/libacs/libacs/internal/words"
)

// Unquote returns the content of a canonical string, which needs no checking.
func Unquote(quoted string) string {
	rest := quoted[1 : len(quoted)-1]
	if strings.IndexByte(rest, '\\') < 0 {
		return rest
	}
	content, size := make([]byte, len(rest)), 0
	for at := 0; at < len(rest); size++ {
		for at+words.Size < len(rest) {
			word := words.At(rest, at)
			words.Put(content, size, word)
			if backslashes := words.Equal(word, '\\'); backslashes != 0 {
				at, size = at+words.First(backslashes), size+words.First(backslashes)
				break
			}
			at, size = at+words.Size, size+words.Size
		}
		switch {
		case rest[at] != '\\':
			content[size], at = rest[at], at+1
		case rest[at+1] != 'u':
			content[size], at = unescaped[rest[at+1]], at+2
		default:
			content[size], at = (rest[at+4]-'0')<<4|byte(strings.IndexByte("0123456789abcdef", rest[at+5])), at+6
		}
	}
	return words.Freeze(content[:size])
}

var unescaped = [256]byte{'n': '\n', '"': '"', '\\': '\\', 't': '\t', 'r': '\r', 'b': '\b', 'f': '\f'}
