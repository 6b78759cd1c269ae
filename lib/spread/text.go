package spread

import (
	"bufio"
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/stretcher/stretcher/lib/internal/command/table"
	"github.com/stretcher/stretcher/lib/spread/internal/audit"
)

// mostRows keeps the table of a topology such as the host name small.
const mostRows = 8

// say prints a line. Names come from the input, so control characters are escaped.
func say(out *bufio.Writer, format string, args ...any) {
	_, _ = out.WriteString(table.Printable(fmt.Sprintf(format, args...)) + "\n") // Flush reports errors
}

func heading(s audit.Severity) string { return cmp.Or(strings.ToUpper(string(s)), "ok") }

func printClean(out *bufio.Writer, r *audit.Report) {
	var summaries []string
	for _, c := range r.Checks {
		summary := fmt.Sprintf("%d of %d domains", len(c.Own), len(c.Domains))
		if len(c.Domains) <= mostRows {
			var counts []string
			for _, domain := range c.AllDomains() {
				counts = append(counts, strconv.Itoa(c.Own[domain]))
			}
			summary = strings.Join(counts, "/")
		}
		summaries = append(summaries, summary+" by "+c.TopologyKey)
	}
	say(out, "ok %s/%s: %s", r.Namespace, r, strings.Join(summaries, ", "))
}

func printWorkload(out *bufio.Writer, r *audit.Report, plan bool) error {
	say(out, "%s %s/%s", heading(r.Severity()), r.Namespace, r)
	for i, c := range r.Checks {
		say(out, "  %s, maxSkew %d, %s, selector %s",
			c.TopologyKey, c.MaxSkew, c.WhenUnsatisfiable, cmp.Or(c.Selector.String(), "(none)"))
		if err := printDomains(out, r, c); err != nil {
			return err
		}
		printFindings(out, c.Findings)
		if plan {
			printPlan(out, r.Plan(i))
		}
	}
	if r.Patch != nil {
		say(out, "  fix: %s", r.PatchCommand())
		if r.Manager != "" {
			say(out, "  note: %s manages this object and may undo a patch; make the same change there", r.Manager)
		}
		if r.Recreate {
			say(out, "  note: its strategy is Recreate, so the fix stops all its pods before it starts new ones")
		}
	} else if r.Fixed != nil {
		say(out, "  fix: in %s, set the pods' topologySpreadConstraints to %s", r, r.Fixed)
	}
	say(out, "")
	return nil
}

func printFindings(out *bufio.Writer, findings []audit.Finding) {
	for _, f := range findings {
		say(out, "    %s %s: %s", f.Severity, f.Kind, f.Message)
	}
}

func printPlan(out *bufio.Writer, steps []audit.Step) {
	label := "plan"
	for _, s := range steps {
		say(out, "    %s: %s", label, s.Message)
		if s.Action == "roll" { // its command is printed as the fix
			label = "without the fix"
			continue
		}
		for _, command := range s.Commands {
			say(out, "      %s", command)
		}
	}
}

func printDomains(out *bufio.Writer, r *audit.Report, c *audit.Check) error {
	all := c.AllDomains()
	shown := all
	if len(all) > mostRows {
		shown = sampleDomains(c)
	}
	rows := table.New("DOMAIN", "OWN", "COUNTED", "STRANGERS")
	own, counted := 0, len(c.Tally.Pods)
	for _, n := range c.Own {
		own += n
	}
	for _, domain := range shown {
		name := domain
		if c.IsBlocked(domain) {
			name += " (blocked)"
		} else if !c.Has(domain) {
			name += " (not eligible)"
		}
		rows.Add(name, strconv.Itoa(c.Own[domain]), strconv.Itoa(c.Counts[domain]), r.Strangers(c, domain))
		own, counted = own-c.Own[domain], counted-c.Counts[domain]
	}
	if len(shown) < len(all) {
		rows.Add(fmt.Sprintf("(%d more)", len(all)-len(shown)), strconv.Itoa(own), strconv.Itoa(counted))
	}
	return rows.Write(out, "    ")
}

// sampleDomains picks the rows of a table that has too many: the domains with the most own pods, and a few with none.
func sampleDomains(c *audit.Check) []string {
	shown := slices.SortedFunc(maps.Keys(c.Own), func(a, b string) int {
		return cmp.Or(c.Own[b]-c.Own[a], cmp.Compare(a, b))
	})
	if len(shown) > mostRows-3 {
		shown = append(shown[:mostRows-4], shown[len(shown)-1])
	}
	for _, domains := range [][]string{c.Blocked[:min(len(c.Blocked), 1)], c.Domains} {
		for _, domain := range domains {
			if len(shown) == mostRows-1 {
				break
			}
			if c.Own[domain] == 0 && !slices.Contains(shown, domain) {
				shown = append(shown, domain)
			}
		}
	}
	return shown
}
