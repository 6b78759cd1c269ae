package fleet

// A slot is granted on what the leader saw a moment ago. Its holder asks these
// questions of a new view, immediately before it disrupts its service.

// Objection says why a holder must not begin to use its slot now, or returns "".
// drained says that the holder has taken itself out of traffic for this deploy.
func (v *View) Objection(node string, drained bool) string {
	r := v.Reports[node]
	h, listed := v.Host(node)
	serving := listed && (h.Healthy() || drained && h.OnlyDrained())
	switch {
	case h.Dead:
		return waitDead
	case v.Announcement.CanariesOnly() && !r.Canary:
		return waitCanaries
	case serving && r.Excused:
		return "it has recovered since it got its slot"
	case serving:
		return v.capacity(node).take(h)
	default:
		return ""
	}
}

// Crowding says why the limits leave no room for a healthy host to go down, or returns "".
// It is for a holder whose slot may have been given to another host.
func (v *View) Crowding(node string) string {
	h, ok := v.servingInRollout(node)
	if !ok {
		return ""
	}
	return v.capacity(node).take(h)
}

// RiskToGoOn says why a holder that is still serving must not take its next step now, or returns "".
// One that is taken for dead and yet can ask is about to be sent traffic again.
func (v *View) RiskToGoOn(node string) string {
	h, ok := v.servingInRollout(node)
	if h.Dead {
		return waitDead
	}
	if !ok {
		return ""
	}
	return v.capacity(node).zoneRefusal(h)
}

func (v *View) servingInRollout(node string) (Host, bool) {
	h, listed := v.Host(node)
	return h, listed && h.Healthy() && v.Announcement != nil && v.Announcement.Rollout != nil
}
