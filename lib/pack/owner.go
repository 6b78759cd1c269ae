package pack

import (
	"archive/tar"
	"errors"
	"fmt"
	"math"
	"os/user"
	"strconv"
	"strings"
	"unicode"

	"github.com/stretcher/stretcher/lib/internal/archive"
	"github.com/stretcher/stretcher/lib/internal/command/hint"
)

// maxOwnerName is the longest name that fits in a header.
const maxOwnerName = 31

// account is a user or a group as a header records it. Hosts go by the name, if there is one.
type account struct {
	name string
	id   int
}

// owner says whom the entries belong to. The zero value gives them to root.
type owner struct {
	keep        bool // --keep-owner
	chosen      bool // --owner
	user, group account
}

func parseOwner(o Options) (owner, error) {
	const example = "give names or numbers, such as --owner app:app or --owner 1000:1000"
	userText, groupText, _ := strings.Cut(o.Owner, ":")
	switch {
	case o.Owner == "":
		return owner{keep: o.KeepOwner}, nil
	case o.KeepOwner:
		return owner{}, errors.New("--owner and --keep-owner cannot be used together")
	case userText == "" || groupText == "" || strings.Contains(groupText, ":"):
		return owner{}, hint.With(fmt.Errorf("--owner %q is not USER:GROUP", o.Owner), example)
	}
	chosen := owner{chosen: true}
	var err error
	chosen.user, err = parseAccount(userText)
	if err == nil {
		chosen.group, err = parseAccount(groupText)
	}
	if err != nil {
		return owner{}, hint.With(fmt.Errorf("--owner: %w", err), example)
	}
	return chosen, nil
}

// parseAccount looks nothing up: this machine's accounts say nothing about a host's.
func parseAccount(text string) (account, error) {
	const maxID = math.MaxUint32 - 1 // to chown, the next one means "no change"
	switch {
	case strings.Trim(text, "0123456789") == "":
		id, err := strconv.ParseUint(text, 10, 32)
		if err != nil || id > maxID {
			return account{}, fmt.Errorf("%s is above the highest ID, %d", text, uint32(maxID))
		}
		return account{id: int(id)}, nil
	case text == "root":
		return account{name: text}, nil
	case len(text) > maxOwnerName:
		return account{}, fmt.Errorf("%q is longer than the %d bytes that an archive has for a name",
			text, maxOwnerName)
	case text != strings.TrimSpace(text), strings.ContainsAny(text[:1], "-+"), strings.ContainsAny(text, "/,"),
		strings.ContainsFunc(text, unicode.IsControl):
		return account{}, fmt.Errorf("%q cannot be the name of a user or a group", text)
	}
	return account{name: text, id: archive.NoID}, nil
}

// apply replaces the owner in a header, unless that is to be kept.
func (o owner) apply(h *tar.Header) {
	if !o.keep {
		h.Uname, h.Uid, h.Gname, h.Gid = o.user.name, o.user.id, o.group.name, o.group.id
	}
	if len(h.Uname) > maxOwnerName { // only the number is recorded
		h.Uname = ""
	}
	if len(h.Gname) > maxOwnerName {
		h.Gname = ""
	}
	if o.chosen && h.Name == "./" {
		h.Linkname = archive.OwnerMark
	}
}

// localNames remembers the names of this machine's users and groups.
type localNames struct{ users, groups map[int]string }

func newLocalNames() localNames { return localNames{map[int]string{}, map[int]string{}} }

// fill adds the names to a header that has the numbers.
func (n localNames) fill(h *tar.Header) {
	h.Uname, h.Gname = cachedName(n.users, h.Uid, userName), cachedName(n.groups, h.Gid, groupName)
}

func cachedName(names map[int]string, id int, lookUp func(id string) string) string {
	name, ok := names[id]
	if !ok {
		name = lookUp(strconv.Itoa(id))
		names[id] = name
	}
	return name
}

func userName(id string) string {
	if u, err := user.LookupId(id); err == nil {
		return u.Username
	}
	return ""
}

func groupName(id string) string {
	if g, err := user.LookupGroupId(id); err == nil {
		return g.Name
	}
	return ""
}
