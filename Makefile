# Building and `make test` need only Go. After `make tools`, the tests also run
# against MinIO, etcd, Apache Kafka and its clients.

PACKAGES ?= ./...
BENCH ?= .
FUZZ ?= Fuzz
FUZZTIME ?= 10m
DRIVERS := test/interop/clients/drivers
SCRIPTS := .ci/run scripts/install-tools $(wildcard scripts/*.sh deploy/*.sh deploy/deb/*.sh deploy/aws/boot/*.sh test/deploy/aws/testdata/*.sh $(DRIVERS)/*/*.sh)
TOOLS := $(CURDIR)/.tools
# These suites only drive other programs, and -short skips that. Linking them for the detector would show nothing.
IN_PROCESS = $(or $(shell go list $(PACKAGES) | grep -Ev '/test/(cluster|console|deploy|e2e|interop|limits|telemetry)(/|$$)'),$(PACKAGES))
LINTS := lint-go lint-shell lint-python lint-node lint-console lint-java lint-tofu

# The linter's cache holds absolute paths, so another checkout's would give false findings.
export GOLANGCI_LINT_CACHE := $(TOOLS)/lint-cache

.PHONY: build dist darwin test race race-build race-all chaos seeds planted soak fuzz lint $(LINTS) tools bench figures clean

# gRPC's trace pages use templates, which keep the linker from dropping any unused method.
build:
	CGO_ENABLED=0 go build -trimpath -tags grpcnotrace -o bin/firn ./cmd/firn

# Archives for Linux and macOS, and Debian packages. A tag on HEAD gives the version.
# GoReleaser reads neither tag nor commit from a repository with no remote, so it is lent one.
LENT_REMOTE = $(if $(shell git remote),,GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0=remote.origin.url GIT_CONFIG_VALUE_0=.)
dist:
	@scripts/install-tools goreleaser
	$(LENT_REMOTE) .tools/bin/goreleaser release --clean $(if $(shell git tag --points-at HEAD),,--snapshot)
	go test ./test/release -count 1 -timeout 20m -run 'Package|Archive|GitURL' -dist '$(CURDIR)/dist'

# The packages that have files for one system only. `make dist` builds the rest for macOS.
# The code is thrown away, so it is not optimized.
darwin:
	GOOS=darwin GOARCH=arm64 go build -gcflags 'all=-N -l -dwarf=false' ./internal/vfs ./broker/internal/wire ./internal/testkit/peers ./internal/testkit/firncluster

test:
	go test $(PACKAGES)

race:
	go test -race -short $(IN_PROCESS)

# Fills the build cache for `make race`.
race-build:
	go list -race -test -export $(IN_PROCESS) >/dev/null

# With the suites that run the binary, which is then built with the detector too.
race-all:
	go test -race -timeout 60m $(PACKAGES)

# The long runs of docs/guarantees.md.
chaos:
	@scripts/install-tools minio etcd
	go test ./test/chaos -v -timeout 0 -run NoFault -first 101 -seeds 50 -faults 40

seeds:
	go test ./test/model -timeout 0 -count 1 -seeds 10000 -story

planted:
	@scripts/install-tools minio etcd
	go test ./test/chaos/planted -v -timeout 0 -run Caught -plant .

soak:
	@scripts/install-tools minio etcd
	go test ./test/chaos -v -timeout 0 -run Soak -soak 30m

# Go fuzzes one target at a time. By default it would spend up to a minute on
# shrinking each input that reaches new code. A failure does not stop the others.
fuzz:
	@failed=; for package in $$(go list -f '{{if or .TestGoFiles .XTestGoFiles}}{{.Dir}}{{end}}' $(PACKAGES)); do \
	  for target in $$(sed -n 's/^func \(Fuzz[A-Za-z0-9]*\)(.*/\1/p' "$$package"/*_test.go | grep -E '$(FUZZ)'); do \
	    echo "$$target, in $$package"; \
	    go test "$$package" -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 50x || failed="$$failed $$target"; \
	  done; \
	done; \
	[ -z "$$failed" ] || { echo "failed:$$failed"; exit 1; }

lint: $(LINTS)

# The Go drivers are a module of their own, which ./... leaves out.
lint-go:
	@scripts/install-tools golangci-lint
	go vet $(PACKAGES)
	.tools/bin/golangci-lint run $(PACKAGES)
	cd $(DRIVERS)/go && go vet ./... && "$(TOOLS)/bin/golangci-lint" run ./...

lint-shell:
	@scripts/install-tools shellcheck
	.tools/bin/shellcheck $(SCRIPTS)

lint-python:
	@scripts/install-tools python
	.tools/python/bin/ruff check --no-cache $(DRIVERS)/python
	.tools/python/bin/ruff format --no-cache --diff $(DRIVERS)/python

lint-node:
	@scripts/install-tools node
	cd $(DRIVERS)/node && NODE_PATH="$(TOOLS)/node/node_modules" "$(TOOLS)/node/node_modules/.bin/eslint" --max-warnings 0 .

lint-console:
	@scripts/install-tools node
	for dir in broker/internal/console test/console; do \
	  (cd $$dir && NODE_PATH="$(TOOLS)/node/node_modules" "$(TOOLS)/node/node_modules/.bin/eslint" --max-warnings 0 .) || exit; \
	done
	.tools/node/node_modules/.bin/tsc --project broker/internal/console

lint-java:
	@scripts/install-tools kafka tiered
	javac -Xlint:all -Werror -proc:none -cp '.tools/kafka/*:.tools/tiered/*' -d .tools/lint-classes $(shell find test -name '*.java')

lint-tofu:
	@scripts/install-tools tofu tflint
	.tools/bin/tofu fmt -check -diff -recursive deploy/aws
	TFLINT_DISABLE_VERSION_CHECK=1 .tools/bin/tflint --chdir deploy/aws --recursive

tools:
	scripts/install-tools

# One package at a time, so that benchmarks do not compete.
bench:
	go test -p 1 -run '^$$' -bench '$(BENCH)' -benchmem -timeout 3h $(PACKAGES)

# Measures Firn beside Apache Kafka, and rewrites the table and the chart of docs/performance.md.
figures:
	@scripts/install-tools minio etcd kafka tiered
	go test ./test/bench -run '^$$' -bench '$(BENCH)' -timeout 3h -record

clean:
	rm -rf bin dist
