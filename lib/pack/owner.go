package pack

import (
	"errors"
	"fmt"
	"strings"
)

// owner is the user and group of --owner. The zero value means that the flag was not given.
type owner struct{ user, group string }

func parseOwner(o Options) (owner, error) {
	user, group, _ := strings.Cut(o.Owner, ":")
	switch {
	case o.Owner == "":
	case o.KeepOwner:
		return owner{}, errors.New("--owner and --keep-owner cannot be used together")
	case user == "" || group == "":
		return owner{}, fmt.Errorf("--owner %q is not USER:GROUP", o.Owner)
	}
	return owner{user, group}, nil
}
