# shellcheck shell=bash
# What the tests of st-prune share. Source it after the harness.

# alias_of NAME RECORD: has the transcript call the record's release NAME, and its archive NAME-archive.
alias_of() {
	scrub "$(jq -r .release "$2")" "$1"
	scrub "$(jq -r .archive.checksum "$2")" "$1-archive"
	scrub '\(\d+ bytes\)' '(<n> bytes)'
	scrub '(?<=\S)  +' '  ' # the widths of a table follow the sizes
}

# stored NAME [FLAG...]: packs the build NAME with NAME.yml and stores it at $TO, unannounced. Its record is NAME.json.
stored() {
	[ -d "$1" ] || files "$1" "version=$1"
	[ -e "$1.yml" ] || printf 'app: web\ndest: %s\n' "$WORK/dest" >"$1.yml"
	st-pack "$1" --manifest "$1.yml" --to "${TO:-file://$WORK/store/}" "${@:2}" >"$1.json" 2>>"$WORK/pack.log"
	st-push <"$1.json" >/dev/null 2>>"$WORK/pack.log"
	alias_of "$1" "$1.json"
}

manifest_of() { jq -r '.manifest_url | sub(".*/"; "")' "$1.json"; }
archive_of() { jq -r '.archive.path | sub(".*/"; "")' "$1.json"; }

# aged DAYS NAME: makes the files of a release in the directory store that old.
aged() { touch -d "$1 days ago" "store/$(manifest_of "$2")"* "store/$(archive_of "$2")"*; }

# named: applies the aliases to its input, and sorts it. The order of checksums varies.
named() { SCRATCH=$SCRATCH perl "$TESTS/lib/scrub.pl" "$CASE/scrub" | sort; }

# prune ARG...: st-prune, with the rows of its table sorted by their aliases.
prune() {
	local status=0
	st-prune "$@" >"$CASE/pruned" || status=$?
	sed '$d' "$CASE/pruned" | named
	tail -n 1 "$CASE/pruned"
	return "$status"
}

left() { find "${1:-store}" -mindepth 1 -printf '%P\n' | named; }
