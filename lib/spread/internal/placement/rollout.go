package placement

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"

	"github.com/stretcher/stretcher/lib/spread/internal/cluster"
)

// The limits of a search, in nodes and pods tried. When a scheduler has spent its total,
// its later searches are short, so that a large cluster is still audited in seconds.
const (
	fullSearch  = 400_000
	shortSearch = 1_000
	totalSearch = 20_000_000
)

// Rollout asks for a workload to be brought to Replicas pods like the incoming one.
type Rollout struct {
	cluster.Strategy
	Replicas int
	Kept     int            // pods that have a node and stay
	Old      []*cluster.Pod // pods that go
	Pin      string         // with Ordered: a topology key whose domain each replacement must keep
}

// Outcome is the worst way in which a rollout can end.
type Outcome struct {
	Stall   *Stall
	Skew    []int // by rule, of the new pods; 0 for a soft rule
	Sampled bool  // there were too many orders to try them all
}

// Stall is a state from which a rollout cannot go on.
type Stall struct {
	Pod      int // which of the replicas has no node, from 1
	Surge    bool
	Obstacle string
}

// Roll plays a rollout to its end in every order that the controller and the scheduler could choose:
// any node that passes for a new pod, and any old pod that the strategy lets go. New pods become Ready.
func (in *Incoming) Roll(r Rollout) Outcome {
	if !slices.ContainsFunc(r.Old, in.feels) && r.Pin == "" {
		r.Old = nil // they make way in time, and decide nothing
	}
	key, shared := in.outcomeKey(r)
	if known, ok := in.usable.outcomes[key]; shared && ok {
		return known
	}
	s := newSearch(in, r)
	s.explore()
	if s.Sampled {
		s.sample()
	}
	in.scheduler.spent += s.work
	if shared {
		in.usable.outcomes[key] = s.Outcome
	}
	return s.Outcome
}

// feels reports whether a pod's presence bears on where the incoming one may go.
func (in *Incoming) feels(p *cluster.Pod) bool {
	return in.conflicts.with[p] != nil ||
		slices.ContainsFunc(in.Rules, func(r *Rule) bool { return r.Hard() && r.counts(p.Labels, p.Node) })
}

// outcomeKey is equal for rollouts that no existing pod bears on, and that must end alike.
func (in *Incoming) outcomeKey(r Rollout) (key string, ok bool) {
	if len(r.Old) > 0 || r.Kept > 0 || in.conflicts.keys != nil || in.Rejected() {
		return "", false
	}
	key = fmt.Sprint(r.Replicas)
	for _, rule := range in.Rules {
		if rule.Hard() && len(rule.Counts) > 0 {
			return "", false
		}
		key += fmt.Sprint(" ", rule.MaxSkew, rule.Self && !rule.Selector.Empty(), rule.Self, rule.TooFewDomains())
	}
	return key, true
}

// search is a rollout in progress. Every move can be undone.
type search struct {
	Rollout
	Outcome
	in      *Incoming
	classes *classes

	gone   []bool // by old pod
	left   int    // old pods
	placed []int  // the nodes of the new pods
	apart  []int  // the usable nodes that pods set apart from their class
	marks  map[int]int

	state       uint64 // a hash of the moves made, whatever their order
	seen        map[uint64]bool
	work, limit int
}

// move binds a new pod to a node, or removes an old pod.
type move struct {
	bind  bool
	index int // of the node or the pod
}

func newSearch(in *Incoming, r Rollout) *search {
	r.Old = slices.Clone(r.Old)
	slices.SortStableFunc(r.Old, func(a, b *cluster.Pod) int {
		if r.Ordered { // names differ only in their ordinals
			return cmp.Or(health(a)-health(b), len(b.Name)-len(a.Name), cmp.Compare(b.Name, a.Name))
		}
		return health(a) - health(b)
	})
	s := &search{
		Rollout: r, in: in, classes: in.classes(), gone: make([]bool, len(r.Old)), left: len(r.Old),
		marks: map[int]int{}, seen: map[uint64]bool{}, limit: fullSearch,
	}
	s.Skew = make([]int, len(in.Rules))
	if in.scheduler.spent > totalSearch {
		s.limit = shortSearch
	}
	pods := slices.AppendSeq(slices.Clone(r.Old), maps.Keys(in.conflicts.with))
	for _, rule := range in.Rules {
		if rule.Hard() && s.classes.perNode {
			pods = append(pods, rule.Tally.Pods...)
		}
	}
	for _, p := range pods {
		s.mark(p.Node, 1)
	}
	slices.Sort(s.apart)
	return s
}

// health orders pods as a controller removes them: those without a node first, then those not Ready.
func health(p *cluster.Pod) int {
	switch {
	case p.Pending:
		return 0
	case !p.Ready:
		return 1
	}
	return 2
}

// mark counts the reasons to try a node apart from its class. Marks are taken back in reverse order.
func (s *search) mark(node, by int) {
	if _, usable := s.classes.of[node]; !usable || !s.classes.perNode {
		return
	}
	s.marks[node] += by
	if by > 0 && s.marks[node] == 1 {
		s.apart = append(s.apart, node)
	} else if s.marks[node] == 0 {
		s.apart = s.apart[:len(s.apart)-1]
	}
}

// moves lists what can happen next.
func (s *search) moves() (moves []move) {
	have := s.Kept + len(s.placed)
	if have < s.Replicas && have+s.left < s.Replicas+s.Surge && (!s.Recreate || s.left == 0) {
		moves = s.binds()
	}
	if s.left == 0 || have+s.left <= s.Replicas-s.Unavailable {
		return moves
	}
	s.work += len(s.Old)
	first := slices.Index(s.gone, false)
	if s.Ordered || s.Recreate {
		return append(moves, move{index: first})
	}
	for i := first; i < len(s.Old) && health(s.Old[i]) == health(s.Old[first]); i++ {
		if !s.gone[i] {
			moves = append(moves, move{index: i})
		}
	}
	return moves
}

func (s *search) binds() (moves []move) {
	if s.in.Rejected() {
		return nil
	}
	// Pods that were missing come first, and then the replacements, in the order of the old pods.
	replaced, home := len(s.placed)-(s.Replicas-s.Kept-len(s.Old)), cluster.Unbound
	if s.Pin != "" && replaced >= 0 {
		home = s.Old[replaced].Node
	}
	try := func(n int) {
		s.work++
		allowed := home == cluster.Unbound || s.in.nodes[n].Labels[s.Pin] == s.in.nodes[home].Labels[s.Pin]
		if allowed && s.in.accepts(n) {
			moves = append(moves, move{true, n})
		}
	}
	for _, n := range s.apart {
		try(n)
	}
	for _, members := range s.classes.members {
		if i := slices.IndexFunc(members, func(n int) bool { return s.marks[n] == 0 }); i >= 0 {
			try(members[i])
		}
	}
	return moves
}

// play makes a move if by is 1, and takes it back if by is -1.
func (s *search) play(m move, by int) {
	s.work++
	if !m.bind {
		p := s.Old[m.index]
		s.in.change(p.Labels, s.in.conflicts.with[p], p.Node, -by)
		s.gone[m.index], s.left = by > 0, s.left-by
		s.state += uint64(by) * rand.NewPCG(uint64(m.index), 1).Uint64()
		return
	}
	s.in.change(s.in.labels, s.in.conflicts.own, m.index, by)
	s.mark(m.index, by)
	s.state += uint64(by) * rand.NewPCG(uint64(m.index), 2).Uint64()
	if by > 0 {
		s.placed = append(s.placed, m.index)
	} else {
		s.placed = s.placed[:len(s.placed)-1]
	}
}

// explore tries every move from here, until it finds a stall or reaches the limit.
func (s *search) explore() {
	if s.seen[s.state] {
		return
	}
	s.seen[s.state] = true
	moves := s.moves()
	if len(moves) == 0 {
		s.judge()
	}
	for _, m := range moves {
		if s.Stall != nil {
			return
		}
		if s.work > s.limit {
			s.Sampled = true
			return
		}
		s.play(m, 1)
		s.explore()
		s.play(m, -1)
	}
}

// sample plays whole rollouts: the first keeps the old pods longest and crowds the new ones, the rest are random.
func (s *search) sample() {
	random := rand.New(rand.NewPCG(1, 1))
	for round := 0; s.Stall == nil && (round < 2 || s.work < 2*s.limit); round++ {
		var made []move
		for moves := s.moves(); len(moves) > 0; moves = s.moves() {
			m := moves[random.IntN(len(moves))*min(round, 1)]
			s.play(m, 1)
			made = append(made, m)
		}
		s.judge()
		for _, m := range slices.Backward(made) {
			s.play(m, -1)
		}
	}
}

// judge records a state in which nothing more can happen.
func (s *search) judge() {
	s.work += len(s.placed) + 1
	if have := s.Kept + len(s.placed); have < s.Replicas {
		s.Stall = &Stall{Pod: have + 1, Surge: have+s.left >= s.Replicas, Obstacle: s.in.Obstacle()}
		return
	}
	for i, r := range s.in.Rules {
		if !r.Hard() {
			continue
		}
		own, most := map[string]int{}, 0
		for _, n := range s.placed {
			domain := s.in.nodes[n].Labels[r.TopologyKey]
			own[domain]++
			most = max(most, own[domain])
		}
		s.Skew[i] = max(s.Skew[i], most-r.Minimum(own))
	}
}
