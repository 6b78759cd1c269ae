package archive

// An archive from st-pack --owner is an ordinary tar archive with two conventions.
const (
	// NoID is the number beside an owner that was given by name. A host that lacks the name refuses the
	// archive. Other readers fall back to the number, so it is one that systems give to no account.
	NoID = 1<<31 - 2

	// OwnerMark is in the link field of the top directory, which tar ignores. It says that the top
	// directory's owner was chosen for the whole release, and is not just that of the build.
	OwnerMark = "st-pack --owner"
)

// OwnerChosen reports whether e is a top directory that has OwnerMark.
func (e Entry) OwnerChosen() bool { return e.Path == "" && e.Link == OwnerMark }
