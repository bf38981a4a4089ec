package author

import (
	"encoding/xml"
	"fmt"
	"math"
	"os"
	"strconv"
	"strings"

	"github.com/libacs/libacs/cmd/acs/internal/cli"
	"github.com/libacs/libacs/internal/rego"
	"github.com/libacs/libacs/wire"
)

type status string

const (
	passed  status = "passed"
	failed  status = "failed"
	skipped status = "skipped"
)

type suiteReport struct {
	Passed   int              `json:"passed"`
	Failed   int              `json:"failed"`
	Skipped  int              `json:"skipped"`
	Tests    []outcome        `json:"tests"`
	Coverage *coverageSummary `json:"coverage,omitempty"`
}

type outcome struct {
	Name string `json:"name"`
	wire.Position
	Status   status            `json:"status"`
	Problems []wire.Diagnostic `json:"problems,omitempty"`
}

type coverageSummary struct {
	Percent float64             `json:"percent"`
	Lines   int                 `json:"lines"`
	Covered int                 `json:"covered"`
	Files   []rego.FileCoverage `json:"files"`
}

func (r *suiteReport) add(name string, at wire.Position, problems []wire.Diagnostic) {
	o, total := outcome{name, at, passed, problems}, &r.Passed
	if len(problems) > 0 {
		o.Status, total = failed, &r.Failed
	}
	r.Tests = append(r.Tests, o)
	*total++
}

func (r *suiteReport) skip(name string, at wire.Position) {
	r.Tests = append(r.Tests, outcome{name, at, skipped, nil})
	r.Skipped++
}

func summariseCoverage(files []rego.FileCoverage) *coverageSummary {
	summary := &coverageSummary{Files: files}
	for _, file := range files {
		summary.Lines += file.Lines
		summary.Covered += file.Lines - len(file.NotCovered)
	}
	// Rounding down keeps 100 for full coverage.
	summary.Percent = math.Floor(1000*float64(summary.Covered)/float64(max(summary.Lines, 1))) / 10
	return summary
}

func (r *suiteReport) print(out cli.Terminal, verbose bool) {
	labels := map[status]cli.Painted{
		passed: out.Paint(cli.Green, "pass"), failed: out.Paint(cli.Red, "FAIL"), skipped: out.Paint(cli.Yellow, "skip"),
	}
	for _, test := range r.Tests {
		if test.Status != passed || verbose {
			out.Printf("%s %s %s\n", labels[test.Status], test.Name, out.Paint(cli.Faint, fmt.Sprintf("(%s:%d)", test.File, test.Line)))
		}
		for _, problem := range test.Problems {
			out.Printf("     %s\n", problem)
		}
	}
	out.Printf("%d passed, %d failed", r.Passed, r.Failed)
	if r.Skipped > 0 {
		out.Printf(", %d skipped", r.Skipped)
	}
	out.Printf("\n")
	if c := r.Coverage; c != nil {
		out.Printf("coverage: %.1f%% (%d of %s of Rego)\n", c.Percent, c.Covered, cli.Count(c.Lines, "line"))
		for _, file := range c.Files {
			if len(file.NotCovered) > 0 {
				out.Printf("  %s: not covered: %s\n", file.File, lineRanges(file.NotCovered))
			}
		}
	}
}

// lineRanges spells ascending lines as "3, 7-9".
func lineRanges(lines []int) string {
	var ranges []string
	for i := 0; i < len(lines); i++ {
		first := lines[i]
		for i+1 < len(lines) && lines[i+1] == lines[i]+1 {
			i++
		}
		text := strconv.Itoa(first)
		if lines[i] > first {
			text += "-" + strconv.Itoa(lines[i])
		}
		ranges = append(ranges, text)
	}
	return strings.Join(ranges, ", ")
}

type junitSuite struct {
	Name     string      `xml:"name,attr"`
	Tests    int         `xml:"tests,attr"`
	Failures int         `xml:"failures,attr"`
	Skipped  int         `xml:"skipped,attr"`
	Cases    []junitCase `xml:"testcase"`
}

type junitCase struct {
	Name      string        `xml:"name,attr"`
	ClassName string        `xml:"classname,attr"`
	File      string        `xml:"file,attr"`
	Line      int           `xml:"line,attr"`
	Failure   *junitFailure `xml:"failure"`
	Skipped   *struct{}     `xml:"skipped"`
}

type junitFailure struct {
	Message string `xml:"message,attr"`
	Text    string `xml:",chardata"`
}

func (r *suiteReport) writeJUnit(file string) error {
	suite := junitSuite{Name: "acs", Tests: len(r.Tests), Failures: r.Failed, Skipped: r.Skipped}
	for _, test := range r.Tests {
		entry := junitCase{Name: test.Name, ClassName: test.File, File: test.File, Line: test.Line}
		switch test.Status {
		case failed:
			entry.Failure = &junitFailure{Message: test.Problems[0].Message}
			for _, problem := range test.Problems {
				entry.Failure.Text += problem.String() + "\n"
			}
		case skipped:
			entry.Skipped = &struct{}{}
		}
		suite.Cases = append(suite.Cases, entry)
	}
	text, err := xml.MarshalIndent(struct {
		XMLName xml.Name   `xml:"testsuites"`
		Suite   junitSuite `xml:"testsuite"`
	}{Suite: suite}, "", "  ")
	if err != nil {
		return err
	}
	return os.WriteFile(file, []byte(xml.Header+string(text)+"\n"), 0o666)
}
