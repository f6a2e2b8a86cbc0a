GOLANGCI_LINT_VERSION := v2.15.0
GOLANGCI_LINT ?= .tools/golangci-lint-$(GOLANGCI_LINT_VERSION)

.PHONY: build test race lint

build:
	CGO_ENABLED=0 go build -trimpath -o daybook ./cmd/daybook

# Needs only Go. The tests on real order flow skip unless DAYBOOK_DATA is set.
test:
	go test ./...

# The race detector needs a C compiler. -short leaves out the tests that are large
# without being concurrent.
race:
	go test -race -short ./...

lint: $(GOLANGCI_LINT)
	go vet ./...
	GOOS=darwin GOARCH=arm64 go vet ./...
	$(abspath $(GOLANGCI_LINT)) run ./...

.tools/golangci-lint-%:
	GOBIN=$(abspath .tools) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$*
	mv .tools/golangci-lint $@
