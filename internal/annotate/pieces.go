package annotate

const (
	// pieceOverlap characters end one piece and start the next, so that a passage
	// of that length is always seen whole.
	pieceOverlap = 500
	maxPieces    = 100
)

// pieceLimit is the most text in one request. Its zero value is no limit.
type pieceLimit struct {
	// size must leave room beyond the overlap, whose characters can have four bytes.
	size    int
	inBytes bool // else in characters
}

// split covers text with overlapping pieces that end between characters. Empty
// text has no piece.
func (l pieceLimit) split(text string) (pieces []string, err error) {
	for text != "" {
		if len(pieces) == maxPieces {
			return nil, failed("the text is too long for this provider: it needs over %d pieces", maxPieces)
		}
		piece := l.prefix(text)
		if pieces = append(pieces, piece); len(piece) == len(text) {
			break
		}
		characters := []rune(piece)
		text = text[len(string(characters[:len(characters)-pieceOverlap])):]
	}
	return pieces, nil
}

func (l pieceLimit) prefix(text string) string {
	if l.size == 0 {
		return text
	}
	used := 0
	for at, character := range text {
		if used++; l.inBytes {
			used = at + len(string(character))
		}
		if used > l.size {
			return text[:at]
		}
	}
	return text
}
