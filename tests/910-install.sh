#!/usr/bin/env bash
# Packages and installation. Each is used outside the checkout, with nothing of it on PATH.
# shellcheck source=tests/lib/harness.sh
. "$(dirname "$0")/lib/harness.sh"

setup() {
	need go make nfpm git
	make -s -C "$ROOT" dist DIST="$SCRATCH/dist" PLATFORMS="linux/$(go env GOARCH)" >dist.log 2>&1 || fail "$(cat dist.log)"
	make -s -C "$ROOT" install DESTDIR="$SCRATCH/root" PREFIX=/opt/st
}

# deploys_from DIR: the binaries there pack, store and deploy a release, and know their version.
deploys_from() {
	files build app=one
	echo "dest: $WORK/dest" >deploy.yml
	export PATH=$1:/usr/bin:/bin
	run 'st-pack build --manifest deploy.yml --to "file://$PWD/store" 2>/dev/null | st-push >/dev/null 2>&1 &&
echo "file://$PWD/store/latest.yml" | stretcher 2>/dev/null && cat dest/app'
	[ "$(command -v stretcher)" = "$1/stretcher" ]
	[ "$(stretcher --version)" = "stretcher v$(basename "$SCRATCH"/dist/*.tar.gz | cut -d- -f2)" ]
}

test_from_the_deb() {
	need dpkg
	mkdir -p root/var/lib/dpkg/{info,updates} && touch root/var/lib/dpkg/status
	PATH=$PATH:/usr/sbin:/sbin dpkg --root="$WORK/root" --log=/dev/null --force-not-root --install "$SCRATCH"/dist/*.deb
	run 'cd root && find etc usr ! -type d ! -path "*/doc/*" -printf "%m %p\n" | sort -k2'
	deploys_from "$WORK/root/usr/bin"
}

test_from_the_tarball() {
	scrub '(amd64|arm64|x86_64|aarch64)' ARCH
	scrub '\d+\.\d+\.\d+' VERSION
	run 'cd "$SCRATCH/dist" && sha256sum -c SHA256SUMS'
	run 'bsdtar -tf "$SCRATCH"/dist/*.rpm | grep -E "bin/|service" | sort'
	tar -xf "$SCRATCH"/dist/*.tar.gz --strip-components=1
	deploys_from "$WORK/bin"
}

test_from_a_clone() {
	git -C "$ROOT" rev-parse HEAD >/dev/null 2>&1 || skip "needs a git checkout"
	git clone -q "file://$ROOT" clone
	(cd clone && CGO_ENABLED=0 GOBIN=$WORK/gobin go install -trimpath ./cmd/...)
	rm -rf clone
	deploys_from "$WORK/gobin"
}

test_make_install() {
	run 'cd "$SCRATCH/root" && find . -maxdepth 4 -type d | sort'
	deploys_from "$SCRATCH/root/opt/st/bin"
}

test_man_pages_have_every_flag() {
	local page flag
	need groff
	for page in "$SCRATCH"/root/opt/st/share/man/man1/*; do
		groff -ww -man -Tascii -P-cbou -rLL=200n "$page" >text 2>warnings
		[ ! -s warnings ] || fail "$page: $(cat warnings)"
		for flag in $("$(basename "$page" .1)" --help | grep -oE '^ +(-., )?--[a-z0-9-]+' | grep -oE -- '--.*'); do
			grep -q -- "$flag" text || fail "$page lacks $flag"
		done
	done
	scrub 'stretcher \d+\.\d+\.\d+' 'stretcher VERSION'
	run 'groff -man -Tascii -P-cbou -rLL=200n "$SCRATCH/root/opt/st/share/man/man1/st-history.1" | tr -s " " | grep .'
}

# offers WORD...: prints what bash completes the last word to.
offers() {
	bash -c '. "$0"; COMP_WORDS=("$@") COMP_CWORD=$(($# - 1)); "_${1//-/_}"; echo "${COMPREPLY[*]}"' \
		"$SCRATCH/root/opt/st/share/bash-completion/completions/$1" "$@"
}

test_bash_completion() {
	run 'offers stretcher --max; offers st-pack --format z; offers st-apply --log-format = j; offers st-history --p'
	run 'offers st-fleet r; offers st-fleet --dr'
}

test_zsh_completion() {
	need zsh
	# A real interactive zsh, on a pseudo-terminal, is given a line with tabs in it.
	cat >type.zsh <<ZSH
zmodload zsh/zpty
zpty shell zsh -fi
zpty -w shell 'fpath=($SCRATCH/root/opt/st/share/zsh/site-functions \$fpath); autoload compinit; compinit -uD; st-pack() { print -r -- "\$*" >typed }'
zpty -w shell \$'st-pack --keep-o\t--format z\t'
zpty -w shell exit
while zpty -r shell; do :; done
ZSH
	timeout 60 zsh -f type.zsh >/dev/null
	run 'cat typed'
}

CORE=() # building the packages takes minutes
run_tests
