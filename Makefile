PREFIX ?= /usr/local
GOLANGCI_LINT ?= golangci-lint
PLATFORMS = linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 freebsd/amd64 freebsd/arm64 windows/amd64 windows/arm64

# Stamp the commit for --version wherever git can tell it, whatever GOFLAGS says.
BUILD_FLAGS = -trimpath -ldflags=-s -buildvcs=$(if $(shell git rev-parse HEAD 2>/dev/null),auto,false)
SOURCES := go.mod $(shell find cmd/throttle linerate shaper udp -name '*.go' -o -name '*.roff')

# These are made by throttle completion, and have the same place under bin/ and PREFIX.
MAN = share/man/man1/throttle.1
BASH = share/bash-completion/completions/throttle
ZSH = share/zsh/site-functions/_throttle
FISH = share/fish/vendor_completions.d/throttle.fish
SHARED = $(MAN) $(BASH) $(ZSH) $(FISH)

# The race detector needs cgo, which Go turns off where it finds no C compiler.
RACE = $(if $(filter 1,$(shell go env CGO_ENABLED)),-race)

.PHONY: build test lint cross bench install uninstall dist clean
.DELETE_ON_ERROR:

# make build always asks Go. make install does only if a source is newer, so sudo needs no Go.
build bin/throttle: $(SOURCES)
	CGO_ENABLED=0 go build $(BUILD_FLAGS) -o bin/throttle ./cmd/throttle
	mkdir -p $(addprefix bin/,$(dir $(SHARED)))
	bin/throttle completion man >bin/$(MAN)
	bin/throttle completion bash >bin/$(BASH)
	bin/throttle completion zsh >bin/$(ZSH)
	bin/throttle completion fish >bin/$(FISH)

# The tag puts portable code in place of Linux's fast paths, so it tests only the packages that have both.
PORTABLE = ./linerate ./linerate/internal/... ./udp ./udp/internal/socket ./udp/internal/session

# Tests named TestBulk... work through large inputs, which takes ten times as long under the race detector.
BULK = $(sort $(dir $(shell grep -rl --include '*_test.go' '^func TestBulk' ./cmd ./linerate ./shaper ./udp)))

# Most tests wait more than they compute, so more run at once than there are cores.
TEST = go test -p 4 -parallel 8

test:
	$(if $(RACE),,@echo "cgo is off or there is no C compiler: testing without the race detector")
	$(TEST) $(RACE) -skip ^TestBulk ./...
	$(TEST) $(RACE) -skip ^TestBulk -tags portable $(PORTABLE)
	$(TEST) -run ^TestBulk $(BULK)

lint:
	@unformatted=$$(gofmt -l .); test -z "$$unformatted" || { echo "gofmt would change:" $$unformatted; exit 1; }
	go vet ./...
	go vet -tags portable ./...
	$(GOLANGCI_LINT) run
	$(GOLANGCI_LINT) run --build-tags portable

# Vet compiles the tests too.
cross:
	for platform in $(PLATFORMS); do \
		echo $$platform; CGO_ENABLED=0 GOOS=$${platform%/*} GOARCH=$${platform#*/} go vet -trimpath ./... || exit; \
	done

# make bench SUITES="pipe logs" runs some; go run ./cmd/bench -h lists them.
bench:
	go run ./cmd/bench $(SUITES)

install: bin/throttle
	umask 022 && mkdir -p $(foreach folder,bin $(dir $(SHARED)),"$(DESTDIR)$(PREFIX)/$(folder)")
	install -m 755 bin/throttle "$(DESTDIR)$(PREFIX)/bin"
	for file in $(SHARED); do install -m 644 bin/$$file "$(DESTDIR)$(PREFIX)/$$file" || exit; done

uninstall:
	rm -f $(foreach file,bin/throttle $(SHARED),"$(DESTDIR)$(PREFIX)/$(file)")

dist: build
	BUILD_FLAGS='$(BUILD_FLAGS)' cmd/throttle/packaging/dist.sh $(PLATFORMS)

clean:
	rm -rf bin dist
