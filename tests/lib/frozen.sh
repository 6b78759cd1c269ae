# shellcheck shell=bash
# Opens the frozen samples in $SAMPLES. Source it after servers.sh.

# shellcheck disable=SC2034 # for the scripts that source this
ORIGIN=http://releases.example

# localize FILE: prints a sample with $WORK in place of /FROZEN.
localize() { sed "s|/FROZEN|$WORK|g" "$1"; }

# key PATH DIGITS: prints the name under which a dest's state or pins are stored.
key() { printf %s "$1" | sha256sum | cut -c-"$2"; }

# move_dests NAME...: makes the copies in state and cache those of the dests $WORK/NAME.
move_dests() {
	local dest file
	for dest; do
		for file in state/*/"$(key "/FROZEN/$dest" 32)".*; do
			mv "$file" "${file%/*}/$(key "$WORK/$dest" 32).${file##*.}"
		done
		mv "cache/v1/pins/$(key "/FROZEN/$dest" 64)" "cache/v1/pins/$(key "$WORK/$dest" 64)"
	done
	sed -i "s|/FROZEN|$WORK|g" state/dests/*.json cache/v1/pins/*
}

# open_origin: answers for $ORIGIN, as its proxy.
open_origin() {
	start_http "$SAMPLES/origin"
	export HTTP_PROXY=$HTTP_URL
}
