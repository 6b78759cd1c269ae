#!/usr/bin/env bash
# The manual: its commands run, its manifests load, its links lead somewhere, and it has every flag.
# shellcheck source=tests/lib/harness.sh
. "$(dirname "$0")/lib/harness.sh"
# shellcheck source=tests/lib/servers.sh
. "$TESTS/lib/servers.sh"
# shellcheck source=tests/lib/manual.sh
. "$TESTS/lib/manual.sh"

PAGES=("$ROOT"/{README,CHANGELOG}.md "$ROOT"/docs/*.md "$ROOT"/docs/guides/*.md)

setup() { need jq minisign serf; }

test_every_command_runs() {
	local page
	set_scene
	for page in "${PAGES[@]}"; do
		# The tutorial and the guides have scripts of their own.
		[[ $page = */tutorial.md || $page = */guides/* ]] || run_page "$page"
	done >problems
	run 'cat problems'
	run 'cut -d " " -f 1 ran | grep -xE "st-pack|st-fleet|st-history|stretcher|consul|serf" | sort -u'
}

test_a_wrong_command_is_noticed() {
	cat >page.md <<'PAGE'
# A page

    st-history /srv/web --no-such-flag
    helm install web

Try `st-history /home/web`, which is outside the scene, and `make lint`, which is excused.

```sh
echo nonsense |
  st-fetch 2>/dev/null | jq -r .status
```
PAGE
	run 'run_page page.md'
}

# manifest_problems PAGE...: loads each YAML example, and prints its warnings and errors.
# An example may leave out the archive, for st-pack to fill in or for brevity.
manifest_problems() {
	local page example
	for page; do
		while IFS= read -r -d '' example; do
			printf '%s' "$example" >example.yml
			grep -q '^src:' example.yml || printf 'src: s3://releases/web.tar.gz\nchecksum: %064d\n' 0 >>example.yml
			grep -q '^dest:' example.yml || echo 'dest: /srv/web' >>example.yml
			echo "file://$WORK/example.yml" | st-fetch 2>&1 >/dev/null | sed "/^st-fetch: release /d; s|^|${page##*/}: |"
		done < <(read_page manifests "$page")
	done
}

test_every_manifest_loads_without_a_warning() {
	run 'manifest_problems "${PAGES[@]}"'
	printf '%s\n' '```yaml' 'colour: blue' '```' '```yaml' 'keep: all' '```' >page.md
	run 'manifest_problems page.md'
}

test_every_link_resolves() {
	run 'read_page dead-links "${PAGES[@]}"'
	printf '%s\n' '# The `top`, here' '[a](#the-top-here) [b](page.md#bottom) [c](gone.md) [d](https://example.com/)' >page.md
	run 'read_page dead-links page.md'
}

test_the_readme_lists_every_page() {
	run 'cd "$ROOT" && for page in docs/*.md docs/*/*; do grep -q "^| \[.*]($page) |" README.md || echo "$page"; done'
}

# undocumented_flags COMMANDS_PAGE: prints the flags in a --help that are neither in that
# command's section nor among the flags that commands share. st-spread has a page to itself.
undocumented_flags() {
	local command sections text flags flag
	for command in "$ROOT"/cmd/*; do
		command=${command##*/} sections=$command
		[ "$command" != stretcher ] || sections='stretcher|st-fetch|st-verify|st-apply'
		text=$(awk -v own="^## ($sections)\$" -v shared="[|] all [|]|$sections" \
			'/^#/ { title = $0 } title == "# Commands" || title ~ own || title == "## Flags and variables" && $0 ~ shared' "$1")
		[ "$command" != st-spread ] || text+=$(cat "$ROOT/docs/spread.md")
		flags=$("$command" --help | sed -nE 's/^ {2,6}(-., )?(--[a-z0-9-]+).*/\2/p; /^Example/q')
		[ -n "$flags" ] || echo "$command: no flags in --help"
		for flag in $flags; do
			grep -qE -- "$flag([^a-z-]|$)" <<<"$text" || echo "$command $flag"
		done
	done
}

test_every_flag_is_documented() {
	run 'undocumented_flags "$ROOT/docs/commands.md"'
	grep -vE '^\| `--(retry|connections)`' "$ROOT/docs/commands.md" >page.md
	run 'undocumented_flags page.md'
}

run_tests
