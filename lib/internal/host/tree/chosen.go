package tree

import (
	"cmp"
	"fmt"

	"github.com/stretcher/stretcher/lib/internal/archive"
	"github.com/stretcher/stretcher/lib/internal/command/hint"
)

// Owner is the user and group that st-pack --owner chose for a release.
type Owner struct {
	UID, GID uint32 // on this host
	Name     string // USER:GROUP
}

// ChosenOwner returns the owner for what a deploy creates beyond the archive's entries. It is nil
// unless the archive has a chosen owner and this deploy sets owners.
func (p *Pending) ChosenOwner() *Owner { return p.owners.chosen }

// noteChosenOwner takes the archive's top directory, if that has the mark.
func (p *Pending) noteChosenOwner(top archive.Entry) {
	u := p.spec.User
	if u.NoOwners {
		return
	}
	name := cmp.Or(top.User, fmt.Sprint(top.UID)) + ":" + cmp.Or(top.Group, fmt.Sprint(top.GID))
	uid, gid := p.owners.of(top)
	if u.root() {
		p.owners.chosen = &Owner{uint32(uid), uint32(gid), name}
	} else if uid != int64(u.UID) || gid != int64(u.GID) {
		p.owners.warnings = []string{fmt.Sprintf(
			"the release was packed for %s, but only root can set owners, so it belongs to %d:%d", name, u.UID, u.GID)}
	}
}

// ownAttrs gives the chosen owner, if there is one, to something that has no entry in the archive.
func (p *Pending) ownAttrs(a attrs) attrs {
	if chosen := p.owners.chosen; chosen != nil {
		a.uid, a.gid = chosen.UID, chosen.GID
	}
	return a
}

// checkNames fails if an entry's owner is given only by a name, and this host lacks that name.
func checkNames(e archive.Entry, uid, gid int64) error {
	var err error
	switch {
	case uid == archive.NoID && e.User != "":
		err = fmt.Errorf("the release belongs to the user %q, which this host does not have", e.User)
	case gid == archive.NoID && e.Group != "":
		err = fmt.Errorf("the release belongs to the group %q, which this host does not have", e.Group)
	}
	return hint.With(err, "create it before the deploy, or pack the release with another --owner")
}
