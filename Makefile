GOLANGCI_LINT_VERSION := v2.15.0
GOLANGCI_LINT ?= .tools/golangci-lint-$(GOLANGCI_LINT_VERSION)

.PHONY: build dist test test-full race e2e soak soak-crash soak-cluster fuzz lint bench bench-docs

build:
	CGO_ENABLED=0 go build -trimpath -o daybook ./cmd/daybook

# Release archives of the last commit and their checksums, in dist/. Needs git.
TARGETS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
dist:
	go run ./packaging $(TARGETS)

# All but the longest tests, with a sample of each exhaustive sweep. DAYBOOK_TEST_SEED picks another sample.
# Needs only Go. The tests on real order flow skip unless DAYBOOK_DATA is set. With -p 4,
# the tests that wait for a process or a timer leave no core idle.
test:
	go test -short -p 4 -timeout 30m ./...

# Every test, with every case of each sweep.
test-full:
	DAYBOOK_TEST_FULL=1 go test -p 4 -timeout 30m ./...

# The race detector needs a C compiler. -short and -skip leave out the tests that are
# large without being concurrent.
NOT_RACED := TestDamageSweep|TestSimCrashDuring(Backup|Repair|Restore)|TestSearchFindsRemoteRecordsInFewRequests
NOT_RACED := $(NOT_RACED)|TestFullBlocksAreRestored|TestGunzipGivesTheSegment|TestSizeOfOtherRecords|TestDamageToEveryCoding
race:
	go test -timeout 20m -race -short -skip '$(NOT_RACED)' ./...

# The real binary with real Kafka, Prometheus, S3 and Chromium. e2e/README.md says what it needs.
e2e:
	go test -C e2e -count=1 -timeout 30m -v .

# New seeds of both simulators, side by side, for SOAK. A failure prints the command that repeats it.
SOAK ?= 30m
soak:
	$(MAKE) -j2 soak-crash soak-cluster

soak-crash:
	go test -timeout 0 -run TestSimRandom ./internal/tests/crash -sim.soak $(SOAK)

# From the package's own folder, go test shows the count of seeds.
soak-cluster:
	go test -C internal/tests/cluster -timeout 0 -run TestSimRandomFaults -sim.soak $(SOAK)

# Every fuzz target in turn, each for FUZZ. Their seeds run in `make test`.
FUZZ ?= 30s
fuzz:
	@for dir in $$(go list -f '{{.Dir}}' ./...); do \
		for target in $$(grep -hso '^func Fuzz[A-Za-z0-9]*' $$dir/*_test.go | cut -c6-); do \
			echo "$$target in $$dir"; \
			go test -run '^$$' -fuzz "^$$target$$" -fuzztime $(FUZZ) -fuzzminimizetime 1x $$dir || exit 1; \
		done; \
	done

# Needs Linux, DAYBOOK_DATA, the gzip, xz and zstd programs, Maven, a JDK, and 6 GB under TMPDIR.
bench:
	go run -C bench .

bench-docs:
	go run -C bench . -growth -write ../docs

lint: $(GOLANGCI_LINT)
	go vet ./...
	GOOS=darwin GOARCH=arm64 go vet ./internal/vfs/...
	$(abspath $(GOLANGCI_LINT)) run ./...
	cd bench && go vet ./... && $(abspath $(GOLANGCI_LINT)) run ./...
	cd e2e && go vet ./... && $(abspath $(GOLANGCI_LINT)) run ./...

.tools/golangci-lint-%:
	GOBIN=$(abspath .tools) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$*
	mv .tools/golangci-lint $@
