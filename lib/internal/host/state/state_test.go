package state

import (
	"io"
	"strconv"
	"testing"
	"time"

	"github.com/stretcher/stretcher/lib/internal/command/logging"
	"github.com/stretcher/stretcher/lib/job"
)

var noon = time.Date(2025, 1, 1, 12, 0, 0, 0, time.UTC)

func newDir(t *testing.T) Dir {
	return Dir{Path: t.TempDir(), Log: logging.New(io.Discard, "test", ""), NoFsync: true}
}

func fired(ltime int) *job.Record {
	event := &job.Event{Source: job.ConsulEvent, Name: "deploy", ID: strconv.Itoa(ltime), LTime: uint64(ltime)}
	return &job.Record{Status: job.Deployed, Event: event}
}

func remember(t *testing.T, s Dir, rec *job.Record, dest string) {
	t.Helper()
	if err := s.Remember(rec, dest, noon); err != nil {
		t.Fatal(err)
	}
}

func TestAnEventIsLateForFiveMinutesAndAReplayForGood(t *testing.T) {
	s, dest := newDir(t), t.TempDir()
	remember(t, s, fired(9), dest)
	for since, late := range map[time.Duration]bool{
		0: true, 5*time.Minute - time.Second: true, 5 * time.Minute: false, 9000 * time.Hour: false,
		-time.Second: true, -time.Hour: false, // the clock was set back
	} {
		same, newer, err := s.Recall(fired(8), dest, noon.Add(since))
		if err != nil || same != nil || (newer != nil) != late {
			t.Errorf("an older event after %v: got %v, %v, %v", since, same, newer, err)
		}
		if same, _, err := s.Recall(fired(9), dest, noon.Add(since)); err != nil || same == nil {
			t.Errorf("a replay after %v: got %v, %v", since, same, err)
		}
	}
}

func TestMemoryIsBoundedButEventsNeverDisplaceAKey(t *testing.T) {
	s := newDir(t)
	key := &job.Record{Event: &job.Event{Source: job.ConsulKey, Name: "deploy/web", ID: "7"}}
	remember(t, s, key, "")
	for ltime := 1; ltime <= maxEvents; ltime++ {
		remember(t, s, fired(ltime), "")
	}
	for rec, want := range map[*job.Record]bool{key: true, fired(1): false, fired(2): true, fired(maxEvents): true} {
		if same, _, err := s.Recall(rec, "", noon); err != nil || (same != nil) != want {
			t.Errorf("%+v: got %v, %v; want remembered: %v", rec.Event, same, err, want)
		}
	}
}

func TestHistoryIsBoundedButKeepsTheLastGoodAndTheLiveDeploy(t *testing.T) {
	var d History
	d.Add(Deploy{Release: "good", Status: job.Deployed})
	d.Live = d.Add(Deploy{Release: "live", Status: job.Failed})
	for range 2 * maxHistory {
		d.Add(Deploy{Status: job.Failed})
	}
	good, _ := d.LastGood()
	if len(d.Deploys) != maxHistory || good.Release != "good" || d.Deploys[1].Release != "live" {
		t.Errorf("%d deploys, beginning %+v", len(d.Deploys), d.Deploys[:2])
	}
}

func TestAGoneDestIsForgottenOnlyWhenUnlocked(t *testing.T) {
	s, dest := newDir(t), t.TempDir()+"/gone"
	lock, err := s.Lock(t.Context(), dest, 0)
	if err == nil {
		err = s.Save(History{Version: version, Dest: dest, Deploys: []Deploy{{Seq: 1}}})
	}
	if err != nil {
		t.Fatal(err)
	}
	s.Forget()
	if d, _ := s.History(dest); len(d.Deploys) != 1 {
		t.Error("forgotten while a deploy held its lock")
	}
	lock.Release()
	s.Forget()
	if d, _ := s.History(dest); len(d.Deploys) != 0 {
		t.Error("still remembered")
	}
}
