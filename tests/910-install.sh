#!/usr/bin/env bash
# Packages and installation. Each is used outside the checkout, with nothing of it on PATH.
# shellcheck source=tests/lib/harness.sh
. "$(dirname "$0")/lib/harness.sh"

setup() {
	need go make nfpm git
	make -s -C "$ROOT" dist DIST="$SCRATCH/dist" PLATFORMS="linux/$(go env GOARCH)" >dist.log 2>&1 || fail "$(cat dist.log)"
	make -s -C "$ROOT" install DESTDIR="$SCRATCH/root" PREFIX=/opt/st
}

# publish VERSION: packs a release, announces it on the channel, and waits until the host has it.
publish() {
	files build "app=$1"
	st-pack build --manifest deploy.yml --to "file://$PWD/store" | st-push --channel "$CHANNEL" | st-status --wait
} >>publish.log 2>&1

# deploys_from DIR: the binaries there deploy releases to a host that watches a channel, go back, prune the store,
# and know their version.
deploys_from() {
	local command
	export PATH=$1:/usr/bin:/bin CHANNEL=file://$WORK/channel
	printf '%s\n' 'app: web' "dest: $WORK/dest" >deploy.yml
	spawn watch.log st-watch --interval 100ms --name web1 "$CHANNEL" stretcher
	wait_for 'ls channel/hosts/web1.json'
	run 'for version in one two; do publish $version && cat dest/app; done'
	run 'st-fleet rollback --channel $CHANNEL 2>/dev/null | st-status --wait >/dev/null 2>&1 && cat dest/app'
	run 'publish three; ls store/*.tar.gz | wc -l'
	run 'st-prune "file://$PWD/store" --keep 1 --min-age 0 --no-consul --channel $CHANNEL --delete >/dev/null 2>&1 &&
for archive in store/*.tar.gz; do tar -xOf $archive --wildcards "*app"; done | sort | xargs'
	for command in st-fleet st-watch st-prune; do [ "$(command -v "$command")" = "$1/$command" ]; done
	[ "$(command -v stretcher)" = "$1/stretcher" ]
	[ "$(stretcher --version)" = "stretcher v$(basename "$SCRATCH"/dist/*.tar.gz | cut -d- -f2)" ]
}

# newer_files DIR...: lists the changelog, and the files of the commands that came with release 1.1.0.
newer_files() { find "$@" ! -type d | grep -E '/(CHANGELOG.md|_?st-(fleet|watch|prune)(.1)?)$' | sort; }

test_from_the_deb() {
	need dpkg
	mkdir -p root/var/lib/dpkg/{info,updates} && touch root/var/lib/dpkg/status
	PATH=$PATH:/usr/sbin:/sbin dpkg --root="$WORK/root" --log=/dev/null --force-not-root --install "$SCRATCH"/dist/*.deb
	run 'cd root && find etc usr ! -type d ! -path "*/doc/*" -printf "%m %p\n" | sort -k2'
	run 'cd root/usr/share/doc/stretcher && ls -d CHANGELOG.md docs/guides && diff -r docs "$ROOT/docs"'
	deploys_from "$WORK/root/usr/bin"
}

test_from_the_rpm() {
	need bsdtar
	mkdir root && bsdtar -xf "$SCRATCH"/dist/*.rpm -C root
	run 'cd root && newer_files usr'
	deploys_from "$WORK/root/usr/bin"
}

test_from_the_tarball() {
	scrub '(amd64|arm64|x86_64|aarch64)' ARCH
	scrub '\d+\.\d+\.\d+' VERSION
	run 'cd "$SCRATCH/dist" && sha256sum -c SHA256SUMS'
	run 'bsdtar -tf "$SCRATCH"/dist/*.rpm | grep -E "bin/|service" | sort'
	tar -xf "$SCRATCH"/dist/*.tar.gz --strip-components=1
	run 'newer_files bin share'
	deploys_from "$WORK/bin"
}

test_from_a_clone() {
	git -C "$ROOT" rev-parse HEAD >/dev/null 2>&1 || skip "needs a git checkout"
	git clone -q "file://$ROOT" clone
	(cd clone && CGO_ENABLED=0 GOBIN=$WORK/gobin go install -trimpath ./cmd/...)
	rm -rf clone
	deploys_from "$WORK/gobin"
}

# git may speak only to files, and Go asks no proxy for this module, so the host in its name is never reached.
# The module cache is a new one, which is filled from the usual one.
test_go_install_from_a_git_url() {
	local module version proxy
	git -C "$ROOT" rev-parse HEAD >/dev/null 2>&1 || skip "needs a git checkout"
	module=$(go list -C "$ROOT" -m) version=$(stretcher --version | cut -d' ' -f2)
	proxy=file://$(go env GOMODCACHE)/cache/download,$(go env GOPROXY)
	git init -q --bare origin.git
	git -C origin.git fetch -q --depth 1 "file://$ROOT" "HEAD:refs/tags/$version"
	git -C origin.git update-ref HEAD "$version"
	git config -f gitconfig "url.file://$WORK/origin.git.insteadOf" "https://$module"
	GIT_CONFIG_GLOBAL=$WORK/gitconfig GIT_ALLOW_PROTOCOL=file GONOPROXY=$module GOSUMDB=off GOPROXY=$proxy \
		GOMODCACHE=$WORK/modules GOBIN=$WORK/gobin CGO_ENABLED=0 \
		go install -trimpath -modcacherw "$module/cmd/...@$version"
	go version -m gobin/st-watch | grep -P "^\tmod\t$module\t$version\t"
	rm -rf origin.git modules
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

# section COMMAND NAME: prints a section of a man page.
section() {
	groff -man -Tascii -P-cbou -rLL=200n "$SCRATCH/root/opt/st/share/man/man1/$1.1" | sed -n "/^$2/,/^[A-Z]/s/^ \+//p"
}

test_man_pages_show_how_to_call_a_command() {
	need groff
	run 'for command in st-fleet st-watch st-prune; do section $command SYNOPSIS; done; st-watch --help | head -n 1'
	run 'section st-fleet VERBS'
	run 'for verb in $(offers st-fleet ""); do section st-fleet VERBS | grep -c "^$verb [[<]"; done | xargs'
}

# offers WORD...: prints what bash completes the last word to.
offers() {
	bash -c '. "$0"; COMP_WORDS=("$@") COMP_CWORD=$(($# - 1)); "_${1//-/_}"; echo "${COMPREPLY[*]}"' \
		"$SCRATCH/root/opt/st/share/bash-completion/completions/$1" "$@"
}

test_bash_completion() {
	run 'offers stretcher --max; offers st-pack --format z; offers st-apply --log-format = j; offers st-history --p'
	run 'offers st-fleet r; offers st-fleet --dr'
	run 'offers st-fleet --by ana fr; offers st-fleet --channel = s3 : //releases/web th; offers st-fleet hold h'
	run 'offers st-prune --min; offers st-watch --int; offers st-watch s3 : //releases/web --int'
	run 'offers st-watch --name web1 s3 : //releases/web stretche; offers st-watch s3 : //releases/web stretcher --int'
}

# zsh_types LINE: types a line with tabs in it into a real interactive zsh, and prints the arguments that result.
zsh_types() {
	cat >type.zsh <<ZSH
zmodload zsh/zpty
zpty shell zsh -fi
zpty -w shell 'fpath=($SCRATCH/root/opt/st/share/zsh/site-functions \$fpath); autoload compinit; compinit -uD'
zpty -w shell '${1%% *}() { print -r -- "\$*" >typed }'
zpty -w shell \$'$1'
zpty -w shell exit
while zpty -r shell; do :; done
ZSH
	timeout 60 zsh -f type.zsh >/dev/null && cat typed && rm typed
}

test_zsh_completion() {
	need zsh
	mkdir web-directory # an app is no directory, so this is not offered
	run 'zsh_types "st-pack --keep-o\t--format z\t"'
	run 'zsh_types "st-fleet fre\tweb\t --unt\t1h"'
	run 'zsh_types "st-prune --min\t30d"'
	run 'zsh_types "st-watch --int\t1s s3://releases/web st-ver\t--conn\t4"'
}

CORE=() # building the packages takes minutes
run_tests
