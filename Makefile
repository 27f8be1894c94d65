# Building and `make test` need only Go. After `make tools`, the tests also run
# against MinIO, kcat and Apache Kafka's tools.

PACKAGES ?= ./...
BENCH ?= .
SCRIPTS := .ci/run scripts/install-tools $(wildcard scripts/*.sh deploy/*.sh)

.PHONY: build test race lint tools bench clean

build:
	CGO_ENABLED=0 go build -trimpath -o bin/firn ./cmd/firn

test:
	go test $(PACKAGES)

race:
	go test -race -short $(PACKAGES)

lint:
	@scripts/install-tools golangci-lint shellcheck
	go vet $(PACKAGES)
	.tools/bin/golangci-lint run $(PACKAGES)
	.tools/bin/shellcheck $(SCRIPTS)

tools:
	scripts/install-tools

# One package at a time, so that benchmarks do not compete.
bench:
	go test -p 1 -run '^$$' -bench '$(BENCH)' -benchmem -timeout 1h $(PACKAGES)

clean:
	rm -rf bin
