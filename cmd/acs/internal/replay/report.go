package replay

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/libacs/libacs/cmd/acs/internal/cli"
)

// report prints findings as they come, so that none is kept.
type report struct {
	name          string
	out, problems io.Writer
	asJSON        bool
	findings      int
}

func (r *report) finding(finding Finding) error {
	r.findings++
	out := cli.NewTerminal(r.out)
	switch {
	case r.asJSON && r.findings == 1:
		return r.printJSON("{\"findings\": [\n  %s", finding)
	case r.asJSON:
		return r.printJSON(",\n  %s", finding)
	case finding.Problem != "":
		cli.NewTerminal(r.problems).Printf("%s:%d: %s\n", r.name, finding.Line, finding.Problem)
	case *finding.Before == *finding.After:
		out.Printf("line %d: %s, with another %s\n", finding.Line, paint(out, *finding.After), strings.Join(finding.Differs, " and "))
	default:
		out.Printf("line %d: %s -> %s\n", finding.Line, paint(out, *finding.Before), paint(out, *finding.After))
	}
	return nil
}

func paint(out cli.Terminal, outcome Outcome) cli.Painted {
	text := string(outcome.Decision)
	if outcome.Reason != "" {
		text += " (" + outcome.Reason + ")"
	}
	return out.Paint(cli.DecisionStyle(outcome.Decision), text)
}

func (r *report) printJSON(format string, item any) error {
	text, err := json.Marshal(item)
	if err == nil {
		_, err = fmt.Fprintf(r.out, format, cli.Safe(string(text)))
	}
	return err
}

func (r *report) summary(summary *Summary) error {
	switch {
	case r.asJSON && r.findings == 0:
		return r.printJSON("{\"findings\": [], \"summary\": %s}\n", summary)
	case r.asJSON:
		return r.printJSON("\n], \"summary\": %s}\n", summary)
	}
	out := cli.NewTerminal(r.out)
	if summary.Changed > 0 {
		out.Printf("\n")
	}
	if err := printTable(r.out, summary); err != nil {
		return err
	}
	out.Printf("\n")
	for _, row := range summary.Rows {
		if row.Diagnostic != "" {
			out.Printf("%s, first at line %d: %s\n", row.Reason, row.FirstLine, row.Diagnostic)
		}
	}
	totals := []string{cli.Count(summary.Requests, "request")}
	if summary.manifests > 1 {
		totals = append(totals, fmt.Sprintf("%d changed", summary.Changed))
	}
	if summary.BadLines > 0 {
		totals = append(totals, cli.Count(summary.BadLines, "bad line"))
	}
	out.Printf("%s\n", strings.Join(totals, ", "))
	return nil
}

func printTable(out io.Writer, summary *Summary) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	counts := "COUNT"
	if summary.manifests > 1 {
		counts = "BEFORE\tAFTER"
	}
	fmt.Fprintf(table, "DECISION\tREASON\t%s\n", counts)
	for _, row := range summary.Rows {
		fmt.Fprintf(table, "%s\t%s", row.Decision, cli.Safe(cmp.Or(row.Reason, "-")))
		for _, count := range row.Counts {
			fmt.Fprintf(table, "\t%d", count)
		}
		fmt.Fprintln(table)
	}
	return table.Flush()
}
