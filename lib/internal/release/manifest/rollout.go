package manifest

import (
	"cmp"
	"regexp"
	"strings"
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
	case (r.Bake > 0 || r.Manual) && r.Canary == 0:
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

// canary decodes a number of hosts, a percentage, or a list of those. Release 1.0.0 refuses all but the number.
func (d *document) canary(r *job.Rollout) setter {
	return func(key string, n *yaml.Node) error {
		r.Canary, r.Waves = 0, ""
		value := cmp.Or(n.Alias, n)
		if value.Kind != yaml.SequenceNode && !strings.ContainsAny(value.Value, "%,") {
			return d.countOrZero(&r.Canary)(key, n)
		}
		waves, err := d.waves(key, n)
		r.Canary, r.Waves = 1, job.Waves(strings.Join(waves, ","))
		return err
	}
}

// waves returns the text of each wave. Whether a number is more than a percentage depends on the fleet's size,
// so only those of one kind are compared.
func (d *document) waves(key string, n *yaml.Node) (waves []string, err error) {
	const fix = "list how many hosts have the release after each wave, as in [1, 25%, 75%]"
	largest := map[bool]int{} // by whether it is a percentage
	err = d.eachNode(key, n, func(item *yaml.Node) error {
		var text string
		if err := word(d, &text)(key, item); err != nil || text == "" && d.leftToHosts(key) {
			return err
		}
		var wave job.Limit
		if wave.UnmarshalText([]byte(text)) != nil {
			return d.fail(item.Line, key, "a wave is neither a number from 1 nor a percentage from 1% to 100%", fix)
		}
		if wave.N <= largest[wave.Percent] {
			return d.fail(item.Line, key, "a wave is no larger than an earlier one, but waves are cumulative", fix)
		}
		if largest[true] == 100 {
			return d.fail(item.Line, key, "a wave follows 100%", fix)
		}
		largest[wave.Percent] = wave.N
		spelled, err := wave.MarshalText()
		waves = append(waves, string(spelled))
		return err
	})
	if err == nil && len(waves) == 0 && !d.leftToHosts(key) {
		err = d.fail(n.Line, key, "is an empty list", fix)
	}
	return waves, err
}

// bake decodes a duration, or the word manual.
func (d *document) bake(r *job.Rollout) setter {
	return func(key string, n *yaml.Node) error {
		var text string
		if err := word(d, &text)(key, n); err != nil {
			return err
		}
		r.Bake, r.Manual = 0, strings.EqualFold(text, "manual")
		if !r.Manual && d.duration(&r.Bake)(key, n) != nil {
			return d.fail(n.Line, key, "is not a duration",
				"write it as 30s, 5m, 1h30m or a number of seconds, or as manual to wait for an approval")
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
