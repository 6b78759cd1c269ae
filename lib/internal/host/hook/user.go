package hook

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"os"
	"os/user"
	"strconv"
	"strings"
	"syscall"

	"github.com/stretcher/stretcher/lib/internal/command/hint"
)

// ErrUnknown reports a user or a group that the host does not have.
var ErrUnknown = errors.New("does not exist on this host")

// User is who a hook runs as.
type User struct {
	name, home string
	credential *syscall.Credential // nil if this process is that user already, and is not root
}

// LookupUser resolves USER or USER:GROUP, each a name or a number, in /etc/passwd and /etc/group.
// It fails if this process cannot become that user.
func LookupUser(spec string) (*User, error) {
	name, group, _ := strings.Cut(spec, ":")
	account, groups, err := lookupAccount(name, group != "")
	if err != nil {
		return nil, err
	}
	gid := account.Gid
	if group != "" {
		gid, err = lookupGroup(group)
	}
	if err != nil {
		return nil, err
	}
	var ids []uint32
	for _, text := range append([]string{account.Uid, gid}, groups...) {
		id, ok := parseID(text)
		if !ok {
			return nil, fmt.Errorf("user %s has the id %q, which is not valid", spec, text)
		}
		ids = append(ids, id)
	}

	u := &User{name: account.Username, home: cmp.Or(account.HomeDir, "/")}
	switch {
	case os.Geteuid() == 0:
		u.credential = &syscall.Credential{Uid: ids[0], Gid: ids[1], Groups: ids[1:]}
	case int(ids[0]) != os.Geteuid() || group != "" && int(ids[1]) != os.Getegid():
		return nil, hint.With(fmt.Errorf("only root can run a hook as %s, and this is uid %d", spec, os.Geteuid()),
			"deploy as root, or leave user out and use sudo in the command")
	}
	return u, nil
}

// lookupAccount also returns the user's groups. A number needs no account if a group is given with it.
func lookupAccount(name string, hasGroup bool) (account *user.User, groups []string, err error) {
	_, isNumber := parseID(name)
	account, err = user.Lookup(name)
	if err != nil && isNumber {
		account, err = user.LookupId(name)
	}
	_, unknownName := errors.AsType[user.UnknownUserError](err)
	_, unknownID := errors.AsType[user.UnknownUserIdError](err)
	switch {
	case err != nil && isNumber && hasGroup:
		return &user.User{Uid: name, Username: name}, nil, nil
	case unknownName || unknownID:
		return nil, nil, hint.With(fmt.Errorf("user %s %w", name, ErrUnknown),
			"create it first; for one that is not in /etc/passwd, give UID:GID")
	case err == nil:
		groups, err = account.GroupIds()
	}
	if err != nil {
		return nil, nil, fmt.Errorf("look up user %s: %w", name, err)
	}
	return account, groups, nil
}

func lookupGroup(name string) (gid string, err error) {
	group, err := user.LookupGroup(name)
	if err == nil {
		return group.Gid, nil
	}
	if _, isNumber := parseID(name); isNumber {
		return name, nil
	}
	if errors.Is(err, user.UnknownGroupError(name)) {
		return "", hint.With(fmt.Errorf("group %s %w", name, ErrUnknown),
			"create it first; for one that is not in /etc/group, give its number")
	}
	return "", fmt.Errorf("look up group %s: %w", name, err)
}

// parseID refuses the highest number, which the kernel reserves to mean "no id".
func parseID(text string) (id uint32, ok bool) {
	n, err := strconv.ParseUint(text, 10, 32)
	return uint32(n), err == nil && n != math.MaxUint32
}
