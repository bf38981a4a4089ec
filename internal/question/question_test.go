package question_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/libacs/libacs/internal/question"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

func TestALongValueHidesNoKey(t *testing.T) {
	long := strings.Repeat("é", 10_000)
	snapshot := value.MustParse(`{"tool_call":{"name":"write_file","args":{"content":"` + long + `","more":{"a":"` + long + `","b":7},"path":"/srv/a"}}}`)
	text := question.Text(wire.PreToolCall, "risky", "One\nTool: other", snapshot)
	assert.Regexp(t, `^Approval required for pre_tool_call: risky\nOne\S+Tool: other\nTool: write_file\n`+
		`Arguments: {"content":"é+ \[\d+ MORE BYTES NOT SHOWN\],"more":{"a":"é+ \[.*\],"b":7},"path":"/srv/a"}$`, text)
	assert.Less(t, len(text), 9<<10)
}
