package manifest

import (
	"cmp"
	"regexp"
	"time"

	"gopkg.in/yaml.v3"

	"github.com/stretcher/stretcher/lib/job"
)

var appName = regexp.MustCompile(`^\w[\w.-]*$`)

// ValidApp reports whether a name can be an app's, and so one component of a Consul key.
func ValidApp(name string) bool { return len(name) <= 128 && appName.MatchString(name) }

func checkApp(m *job.Manifest) error {
	if m.App != "" && !ValidApp(m.App) {
		return invalid("app", "is not a name of letters, digits, dots, dashes and underscores",
			"use the name of the app's Consul service, such as web")
	}
	return nil
}

func checkRollout(m *job.Manifest) error {
	r := m.Rollout
	switch {
	case r == nil:
		return nil
	case m.App == "":
		return invalid("rollout", "needs app", "name the app whose hosts take turns, as in app: web")
	case r.Bake > 0 && r.Canary == 0:
		return invalid("rollout.bake", "needs canary", "say how many hosts go first, as in canary: 1")
	}
	r.Service, r.ZoneKey = cmp.Or(r.Service, m.App), cmp.Or(r.ZoneKey, "zone")
	r.MaxUnavailable = cmp.Or(r.MaxUnavailable, job.Limit{N: 1})
	r.Timeout = cmp.Or(r.Timeout, job.Duration(30*time.Minute))
	return nil
}

func (d *document) limit(into *job.Limit) setter {
	return func(key string, n *yaml.Node) error {
		var text string
		*into = job.Limit{}
		if err := word(d, &text)(key, n); err != nil || text == "" {
			return err
		}
		if into.UnmarshalText([]byte(text)) != nil {
			return d.fail(n.Line, key, "is neither a number from 1 nor a percentage from 1% to 100%",
				"write it as 2 or 25%")
		}
		return nil
	}
}

func (d *document) countOrZero(into *int) setter {
	return func(key string, n *yaml.Node) error {
		var count *int
		err := d.count(&count)(key, n)
		*into = *cmp.Or(count, new(0))
		return err
	}
}

func (d *document) durationIfGiven(into **job.Duration) setter {
	return func(key string, n *yaml.Node) error {
		*into = nil
		if isNull(n) {
			return nil
		}
		*into = new(job.Duration)
		return d.duration(*into)(key, n)
	}
}
