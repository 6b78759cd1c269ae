package spread

import (
	"bufio"
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"sigs.k8s.io/yaml"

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
		summary += " by " + c.TopologyKey
		if remarks := r.Remarks(c); remarks != nil {
			summary += " (" + strings.Join(remarks, "; ") + ")"
		}
		summaries = append(summaries, summary)
	}
	say(out, "ok %s/%s: %s", r.Namespace, r, strings.Join(summaries, ", "))
}

// printReports prints the workloads in their order. Risks that read alike are printed once, where the first stands.
func printReports(out *bufio.Writer, reports []*audit.Report, plan bool) error {
	var groups [][]*audit.Report
	position := map[string]int{}
	var text strings.Builder
	shared := bufio.NewWriter(&text)
	for _, r := range reports {
		if r.Severity() == audit.Risk {
			text.Reset()
			printShared(shared, r, plan)
			printNotes(shared, r, sharedNotes(r), plan)
			_ = shared.Flush() // a Builder does not fail
			if i, ok := position[text.String()]; ok {
				groups[i] = append(groups[i], r)
				continue
			}
			position[text.String()] = len(groups)
		}
		groups = append(groups, []*audit.Report{r})
	}
	for _, group := range groups {
		switch r := group[0]; {
		case len(group) > 1:
			printGroup(out, group, plan)
		case r.Severity() == "":
			printClean(out, r)
		default:
			if err := printWorkload(out, r, plan); err != nil {
				return err
			}
		}
	}
	return nil
}

func printGroup(out *bufio.Writer, group []*audit.Report, plan bool) {
	say(out, "RISK %d workloads alike", len(group))
	printShared(out, group[0], plan)
	for _, r := range group {
		switch {
		case r.Patchable():
			say(out, "  fix: %s", r.PatchCommand())
		case r.Fixed != nil:
			say(out, "  fix: for %s/%s, in %s, set topologySpreadConstraints: %s", r.Namespace, r, r.Source(), r.Fixed)
		default:
			say(out, "  in %s/%s", r.Namespace, r)
		}
	}
	printNotes(out, group[0], sharedNotes(group[0]), plan)
	say(out, "")
}

// sharedNotes returns a workload's notes without the name of its manager, which differs between workloads.
func sharedNotes(r *audit.Report) []string {
	notes := slices.Clone(r.Notes)
	if i := slices.Index(notes, r.ManagerNote()); i >= 0 {
		notes[i] = "a tool such as Helm manages each of these and may undo a patch; make the same change there"
	}
	return notes
}

// printShared prints the findings without the selectors and tables, which differ between workloads.
func printShared(out *bufio.Writer, r *audit.Report, plan bool) {
	for i, c := range r.Checks {
		if len(c.Findings) > 0 {
			say(out, "  %s, maxSkew %d, %s", c.TopologyKey, c.MaxSkew, c.WhenUnsatisfiable)
			printCheck(out, r, i, plan)
		}
	}
}

func printCheck(out *bufio.Writer, r *audit.Report, i int, plan bool) {
	printFindings(out, r.Checks[i].Findings)
	for _, remark := range r.Remarks(r.Checks[i]) {
		say(out, "    note: %s", remark)
	}
	if plan {
		printPlan(out, r.Plan(i))
	}
}

func printWorkload(out *bufio.Writer, r *audit.Report, plan bool) error {
	say(out, "%s %s/%s", heading(r.Severity()), r.Namespace, r)
	for i, c := range r.Checks {
		say(out, "  %s, maxSkew %d, %s, selector %s",
			c.TopologyKey, c.MaxSkew, c.WhenUnsatisfiable, cmp.Or(c.Selector.String(), "(none)"))
		if err := printDomains(out, r, c); err != nil {
			return err
		}
		printCheck(out, r, i, plan)
	}
	if r.Patchable() {
		say(out, "  fix: %s", r.PatchCommand())
	} else if r.Fixed != nil {
		text, err := yaml.JSONToYAML(r.Fixed)
		if err != nil {
			return err
		}
		say(out, "  fix: in %s, give the pods", r.Source())
		say(out, "    topologySpreadConstraints:")
		for line := range strings.Lines(string(text)) {
			say(out, "    %s", strings.TrimSuffix(line, "\n"))
		}
	}
	printNotes(out, r, r.Notes, plan)
	say(out, "")
	return nil
}

// printNotes prints what stands beside a workload's advice.
func printNotes(out *bufio.Writer, r *audit.Report, notes []string, plan bool) {
	if r.Withheld != "" {
		say(out, "  no fix now: %s", r.Withheld)
	}
	for _, note := range notes {
		say(out, "  note: %s", note)
	}
	advised := r.Fixed != nil
	for i := 0; plan && !advised && i < len(r.Checks); i++ {
		advised = slices.ContainsFunc(r.Plan(i), func(s audit.Step) bool { return s.Commands != nil })
	}
	if advised {
		say(out, "  not simulated: %s", strings.Join(r.NotSimulated(), ", "))
	}
}

func printFindings(out *bufio.Writer, findings []audit.Finding) {
	for _, f := range findings {
		say(out, "    %s %s: %s", f.Severity, f.Kind, f.Message)
	}
}

func printPlan(out *bufio.Writer, steps []audit.Step) {
	label := "plan"
	for _, s := range steps {
		if s.Withholds { // the reason stands under the workload
			continue
		}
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
