GO ?= go
PREFIX ?= /usr/local
DIST ?= dist
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
VERSION := $(shell sed -n 's/^const version = "\(.*\)"/\1/p' lib/cli/version.go)
WITH_TOOLS := PATH="$(CURDIR)/bin:$(CURDIR)/.tools/bin:$$PATH"
WITH_RACE := CGO_ENABLED=1 GORACE=atexit_sleep_ms=0
# One set of flags for every target: each other set compiles all dependencies again.
export CGO_ENABLED = 0
export GOFLAGS := $(filter-out -trimpath,$(shell $(GO) env GOFLAGS)) -trimpath

# LEAN=1 fits the tests into CI's ten minutes. The costly golden scripts run only their core tests. The cloud SDKs and
# Kubernetes, which take minutes to compile, stay out of the builds for the race detector, and so do the Go tests in
# which no goroutine starts.
HEAVY = $(if $(LEAN),$(shell $(GO) list -f '{{.ImportPath}} {{.Deps}}' ./... | \
	grep -E ' (k8s.io|github.com/aws)/' | cut -d' ' -f1))
light = $(filter-out $(HEAVY),$(shell $(GO) list $(1)))
RACED = $(if $(LEAN),$(filter-out $(HEAVY),$(shell tests/lib/concurrent)),./...)
# The compiler and the linker save time with a larger heap. The tests keep the usual one.
GO_TEST = GOGC=400 nice -n 3 $(GO) test -exec 'env -u GOGC' -vet=off

.PHONY: build build-race compile-darwin test-commands tools lint lint-go lint-shell
.PHONY: bench demo demo-fleet install dist clean
.PHONY: test test-unit test-golden test-race test-unit-race test-k8s test-sim test-chaos test-upgrade

build:
	$(GO) build -o bin/ ./cmd/...

build-race:
	$(WITH_RACE) $(GO) build -race -o bin-race/ $(call light,./cmd/...)

# The result is discarded, so it is not optimized. LEAN=1 stops after checking the types.
compile-darwin: $(if $(LEAN),test-commands)
	GOOS=darwin GOARCH=arm64 $(if $(LEAN),.tools/bin/typecheck,$(GO) build -gcflags='all=-N -l -dwarf=false') ./...

test-commands:
	$(GO) build -buildvcs=false -o .tools/bin/ ./tests/cmd/...

tools: test-commands
	tests/lib/install-tools

test: test-unit test-golden

# With LEAN=1, the tests that wait for servers go first, so that the last ones keep every core busy.
test-unit: tools
ifdef LEAN
	$(WITH_TOOLS) $(GO_TEST) $(filter-out $(RACED),$(shell $(GO) list ./...))
	$(MAKE) -o tools test-unit-race test-sim SEEDS=200
else
	$(WITH_TOOLS) $(GO) test ./...
endif

# make lint runs vet. -short leaves the simulation a few seeds, since the race detector makes it ten times as slow.
test-unit-race: tools
	$(WITH_TOOLS) $(WITH_RACE) $(GO_TEST) -race -short $(RACED)

test-golden: tools
	tests/run $(SCRIPTS)

test-race: tools
	RACE=1 tests/run $(SCRIPTS)

# make test runs the same scripts, but only a few of 1.0.0's own tests. A clone that lacks 1.0.0 fails here.
test-upgrade: build tools
	tests/upgrade/old-release >/dev/null
	tests/run tests/95*-upgrade-*.sh
	tests/upgrade/replay

test-k8s: build
	tests/k8s/run

test-sim:
	$(GO_TEST) ./lib/internal/fleet/simulation -timeout 0 -seeds $(or $(SEEDS),10000)

# BIN=DIR tests the binaries in DIR. CHAOS takes flags and scenarios: see tests/chaos/README.md.
test-chaos: $(if $(BIN),,build)
	tests/lib/install-tools consul curl
	$(WITH_TOOLS) $(GO) run ./tests/chaos -bin "$(or $(BIN),bin)" $(CHAOS)

lint: lint-go lint-shell

lint-go: tools
	tests/lib/lint

lint-shell: tools
	tests/lib/lint-shell

bench: build tools
	tests/lib/install-tools bsdiff
	$(WITH_TOOLS) $(GO) run ./tests/bench bin $(PARTS)

demo: build
	@$(WITH_TOOLS) examples/demo.sh

demo-fleet: build test-commands
	tests/lib/install-tools consul jq
	@$(WITH_TOOLS) examples/demo-fleet.sh

install: build
	packaging/install bin "$(DESTDIR)$(PREFIX)"

dist: build
	tests/lib/install-tools nfpm
	$(WITH_TOOLS) packaging/dist $(VERSION) "$(DIST)" $(PLATFORMS)

clean:
	rm -rf bin bin-race dist
