package status

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/stretcher/stretcher/lib/internal/command/escape"
	"github.com/stretcher/stretcher/lib/internal/command/table"
	"github.com/stretcher/stretcher/lib/internal/fleet"
)

// maxListed is the largest fleet of which every host is shown. Beyond it, only those that stand out are.
const maxListed = 60

func (s *summary) print(out io.Writer, asJSON bool) error {
	if asJSON {
		enc := json.NewEncoder(escape.JSONWriter{Out: out})
		enc.SetEscapeHTML(false)
		return enc.Encode(s)
	}
	var text strings.Builder
	line := func(format string, args ...any) { text.WriteString(escape.Line(fmt.Sprintf(format, args...)) + "\n") }
	if s.Announcement == "" {
		line("%s: nothing has been announced", s.App)
	} else {
		line("%s: release %s, announced %s, is on %d of %d hosts",
			s.App, s.Release, s.Announced.Format(time.RFC3339), s.Updated, s.Expected)
		line("state: %s", strings.TrimSuffix(string(s.State)+": "+s.Reason, ": "))
	}
	line("counted: the hosts of %s, passing or not", s.view.Population)
	if len(s.Blockers) > 0 {
		line("blocked: no room to go on; %s", s.remedy())
	}
	if len(s.Hosts) > 0 {
		text.WriteString("\n")
		_ = s.zoneTable().Write(&text, "") // to memory
		text.WriteString("\n")
		s.printHosts(&text)
	}
	_, err := io.WriteString(out, text.String())
	return err
}

func (s *summary) zoneTable() *table.Table {
	t := table.New("ZONE", "HOSTS", "HEALTHY", "UPDATED", "IN PROGRESS", "FAILED")
	for _, z := range s.Zones {
		t.Add(fleet.ZoneLabel(z.Zone), strconv.Itoa(z.Hosts), strconv.Itoa(z.Healthy),
			strconv.Itoa(z.Updated), strconv.Itoa(z.InProgress), strconv.Itoa(z.Failed))
	}
	return t
}

func (s *summary) printHosts(text *strings.Builder) {
	shown := s.Hosts
	if len(shown) > maxListed {
		fine := func(h host) bool { return h.State == fleet.Updated && h.Health == "healthy" }
		shown = slices.DeleteFunc(slices.Clone(shown), fine)
	}
	t := table.New("ZONE", "HOST", "HEALTH", "STATE", "LIVE", "ARCHIVE", "DETAIL")
	for _, h := range shown {
		var notes []string
		if h.Canary {
			notes = append(notes, "canary")
		}
		if h.Slot && h.State != fleet.Lost {
			notes = append(notes, "holds a slot")
		}
		if h.Detail != "" {
			notes = append(notes, h.Detail)
		}
		t.Add(fleet.ZoneLabel(h.Zone), h.Host, h.Health, string(h.State), cmp.Or(h.Live, "-"),
			cmp.Or(h.Archive, "-"), strings.Join(notes, "; "))
	}
	if len(shown) > 0 {
		_ = t.Write(text, "") // to memory
	}
	if rest := len(s.Hosts) - len(shown); rest > 0 {
		fmt.Fprintf(text, "%d hosts that are updated and healthy are not listed; --json has all\n", rest)
	}
}
