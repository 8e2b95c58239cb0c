PREFIX ?= /usr/local
GOLANGCI_LINT ?= golangci-lint
PLATFORMS = linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 freebsd/amd64 freebsd/arm64 windows/amd64 windows/arm64

# The race detector needs cgo, which Go turns off where it finds no C compiler.
RACE = $(if $(filter 1,$(shell go env CGO_ENABLED)),-race)

# The packages whose files change under the tag, which puts portable code in place of Linux's fast paths.
FILES_OF = go list -f '{{.ImportPath}}:{{join .GoFiles ","}}'
PORTABLE = $(sort $(foreach changed,$(filter-out $(shell $(FILES_OF) ./...),$(shell $(FILES_OF) -tags portable ./...)),\
	$(firstword $(subst :, ,$(changed)))))

.PHONY: build test lint cross bench install clean

build:
	CGO_ENABLED=0 go build -trimpath -o bin/throttle ./cmd/throttle

test:
	$(if $(RACE),,@echo "cgo is off or there is no C compiler: testing without the race detector")
	go test $(RACE) ./...
	$(if $(PORTABLE),go test $(RACE) -tags portable $(PORTABLE))

lint:
	@unformatted=$$(gofmt -l .); test -z "$$unformatted" || { echo "gofmt would change:" $$unformatted; exit 1; }
	go vet ./...
	go vet -tags portable ./...
	$(GOLANGCI_LINT) run
	$(GOLANGCI_LINT) run --build-tags portable

# Vet compiles the tests too.
cross:
	for platform in $(PLATFORMS); do \
		echo $$platform; CGO_ENABLED=0 GOOS=$${platform%/*} GOARCH=$${platform#*/} go vet ./... || exit; \
	done

# make bench SUITES="pipe logs" runs some; go run ./cmd/bench -h lists them.
bench:
	go run ./cmd/bench $(SUITES)

install: build
	install -d "$(DESTDIR)$(PREFIX)/bin"
	install -m 755 bin/throttle "$(DESTDIR)$(PREFIX)/bin"

clean:
	rm -rf bin dist
