package regolib

import (
	"fmt"
	"net/url"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/mtibben/confusables"
	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"
)

// A reading settles the cases in which a text can be read in two ways. The zero
// reading is that of text.normalize.
type reading uint8

const (
	// keepEscapes reads "%41" as three characters, since "%2ban" may hide "ban".
	keepEscapes reading = 1 << iota
	// dropTags reads the invisible copies of ASCII as padding, not as a message.
	dropTags
	// caseFirst reads a Greek capital nu as a small nu, not as a Latin N.
	caseFirst
	readings = caseFirst << 1
)

// maxEncodingDepth keeps the cost linear. No honest text comes near it.
const maxEncodingDepth = 8

type normalizer struct {
	call
	how   reading
	forms map[rune]string
	// doubts has the choices that made a difference to the texts so far.
	doubts reading
	// hadInvisible is set once a character was dropped, which may have stood between two words.
	hadInvisible bool
}

func newNormalizer(how reading, c call) *normalizer {
	return &normalizer{call: c, how: how, forms: map[rune]string{}}
}

func (n *normalizer) normalize(text string) (string, error) {
	for range maxEncodingDepth + 1 {
		text = n.fold(text)
		decoded := text
		if n.how&keepEscapes == 0 {
			decoded = n.decodeEscapes(text)
		}
		if n.Cancelled() {
			return "", errCancelled
		}
		if len(decoded) == len(text) {
			return collapseSpaces(norm.NFC.String(text)), nil
		}
		text, n.doubts = decoded, n.doubts|keepEscapes
	}
	return "", fmt.Errorf("the text is percent-encoded more than %d times over", maxEncodingDepth)
}

func collapseSpaces(text string) string {
	var collapsed strings.Builder
	collapsed.Grow(len(text))
	for word := range strings.FieldsSeq(text) {
		collapsed.WriteByte(' ')
		collapsed.WriteString(word)
	}
	return strings.TrimPrefix(collapsed.String(), " ")
}

// pollInterval is the number of bytes between checks for a timeout.
const pollInterval = 4096

// fold gives each character its plain, lower-case, decomposed form.
func (n *normalizer) fold(text string) string {
	var folded strings.Builder
	folded.Grow(len(text))
	previous := ' '
	for at, char := range text {
		if at%pollInterval < utf8.UTFMax && n.Cancelled() {
			break
		}
		if char >= ' ' && char < unicode.MaxASCII {
			previous = unicode.ToLower(char)
			folded.WriteByte(byte(previous))
			continue
		}
		form, known := n.forms[char]
		if !known {
			form = n.plainForm(char)
			n.forms[char], n.hadInvisible = form, n.hadInvisible || form == ""
		}
		for _, part := range form {
			// Other scripts spell with their marks. On these, a mark can be a disguise.
			if !unicode.IsMark(part) || (unicode.IsLetter(previous) && !unicode.In(previous, unicode.Latin, unicode.Greek, unicode.Cyrillic)) {
				folded.WriteRune(part)
			}
			if !unicode.IsMark(part) {
				previous = part
			}
		}
	}
	return folded.String()
}

const firstTag, lastTag = 0xE0020, 0xE007E

func (n *normalizer) plainForm(char rune) string {
	if char >= firstTag && char <= lastTag && n.how&dropTags == 0 {
		n.doubts |= dropTags
		return string(unicode.ToLower(char - firstTag + ' '))
	}
	var form strings.Builder
	for _, part := range norm.NFKD.String(string(char)) {
		switch {
		case unicode.IsSpace(part) || part == '\u2800': // the blank Braille cell
			form.WriteByte(' ')
		case !unicode.In(part, unicode.Cc, unicode.Cf, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point):
			form.WriteString(n.visibleForm(part))
		}
	}
	return form.String()
}

func (n *normalizer) visibleForm(char rune) string {
	byCase := ""
	for _, small := range cases.Fold().String(string(char)) {
		byCase += caselessLookAlike(small)
	}
	if byShape := lookAlike(char); byShape != "" && byShape != byCase && n.how&caseFirst == 0 {
		n.doubts |= caseFirst
		return byShape
	}
	return byCase
}

func caselessLookAlike(small rune) string {
	for _, char := range []rune{small, unicode.ToUpper(small)} {
		if ascii := lookAlike(char); ascii != "" {
			return ascii
		}
	}
	return string(small)
}

// smallCapitals stands for a to z. Unicode's confusables leave most of them out.
var smallCapitals = []rune("ᴀʙᴄᴅᴇꜰɢʜɪᴊᴋʟᴍɴᴏᴘꞯʀꜱᴛᴜᴠᴡxʏᴢ")

// lookAlike returns the lower-case ASCII that char can be taken for, if any.
func lookAlike(char rune) string {
	if char < utf8.RuneSelf {
		return string(unicode.ToLower(char))
	}
	for i, capital := range smallCapitals {
		if char == capital {
			return string(rune('a' + i))
		}
	}
	// Enclosed and regional-indicator letters have no compatibility form.
	for _, a := range []rune{'🅐', '🅰', '🇦'} {
		if char >= a && char < a+26 {
			return string('a' + char - a)
		}
	}
	skeleton := strings.TrimRightFunc(confusables.Skeleton(string(char)), unicode.IsMark)
	switch {
	case !IsASCII(skeleton) || unicode.IsMark(char):
		return ""
	// A skeleton spells I as l, and m as rn.
	case skeleton == "l" && unicode.IsUpper(char):
		return "i"
	case skeleton == "rn":
		return "m"
	}
	return strings.ToLower(skeleton)
}

// decodeEscapes undoes one layer of percent-encoding. Escapes that spell no
// character stay, as in "100%accurate".
func (c call) decodeEscapes(text string) string {
	if !strings.Contains(text, "%") {
		return text
	}
	// Neither call can fail: the pattern is fixed, and it matches only valid escapes.
	escapes, _ := c.regexes.Compile(`(?:%[0-9a-f]{2})+`)
	var decoded strings.Builder
	copied := 0
	for run := range escapes.All(text, c.Cancel) {
		bytes, _ := url.PathUnescape(text[run.Start:run.End])
		for i := 0; i < len(bytes); {
			char, size := utf8.DecodeRuneInString(bytes[i:])
			if char != utf8.RuneError || size > 1 {
				decoded.WriteString(text[copied : run.Start+3*i])
				decoded.WriteRune(char)
				copied = run.Start + 3*(i+size)
			}
			i += size
		}
	}
	return decoded.String() + text[copied:]
}
