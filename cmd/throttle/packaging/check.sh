#!/bin/bash
# Installs the committed source in each way that docs/install.md gives, all in a
# temporary folder, and runs the result away from the checkout. It also lints the
# Debian package and the man page.
set -euo pipefail

checkout=$PWD
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
git clone -q "file://$checkout" "$work/clone"
cd "$work/clone"
commit=$(git rev-parse --short=12 HEAD)
tag=$(git describe --tags --exact-match 2>/dev/null || echo none)

fail() {
	echo "$*" >&2
	exit 1
}

# try WAY BINARY [VERSION]: the version must be this commit's, unless another ending is given.
try() (
	cd "$work"
	[ "$(seq 3 | "$2" --rate 100/s)" = "$(seq 3)" ] || fail "$1: the lines did not come through"
	version=$("$2" --version)
	[[ $version == *${3-$commit} || ${3-} == "" && $version == "throttle ${tag#v}" ]] || fail "$1: $version is not $commit"
	echo "ok  $1: $version"
)

has_manual_and_completions() {
	for file in man/man1/throttle.1 bash-completion/completions/throttle 'zsh/*/_throttle' fish/vendor_completions.d/throttle.fish; do
		compgen -G "$1/$file*" >/dev/null || fail "$1 has no $file"
	done
}

make -s install DESTDIR="$work/staged root" PREFIX=/opt/throttle
try "make install" "$work/staged root/opt/throttle/bin/throttle"
has_manual_and_completions "$work/staged root/opt/throttle/share"
make -s uninstall DESTDIR="$work/staged root" PREFIX=/opt/throttle
[ -z "$(find "$work/staged root" -type f)" ] || fail "make uninstall left files"

GOBIN=$work/stamped go install -trimpath -buildvcs=true ./cmd/throttle
try "go install" "$work/stamped/throttle"
GOBIN=$work/unstamped go install -trimpath -buildvcs=false ./cmd/throttle
try "go install -buildvcs=false" "$work/unstamped/throttle" +devel

make -s dist "$@"
arch=$(go env GOARCH)
tar -C "$work" -xzf dist/throttle-*-linux-"$arch".tar.gz
try archive "$work"/throttle-*/throttle
mkdir -p "$work"/debian/var/lib/dpkg/{info,updates}
dpkg --root "$work/debian" --force-not-root --force-bad-path --log /dev/null --install dist/throttle_*_"$arch".deb >/dev/null
try "Debian package" "$work/debian/usr/bin/throttle"
has_manual_and_completions "$work/debian/usr/share"

# The project has no licence to put in a copyright file, and the binary is static by design.
lintian --allow-root --tag-display-limit 0 --fail-on error,warning \
	--suppress-tags no-copyright-file,statically-linked-binary dist/throttle_*_"$arch".deb || fail "lintian found faults"
echo "ok  lintian"
mandoc -Tlint bin/share/man/man1/throttle.1 || fail "mandoc found faults"
echo "ok  mandoc"

module=$(go list -m)
mkdir "$work/importer"
cd "$work/importer"
cat >main.go <<END
package main

import (
	"context"
	"log"
	"os"
	"strings"

	"$module/linerate"
	"$module/shaper"
	"$module/udp"
)

func main() {
	addr, _ := udp.ParseAddr("53")
	limit, _ := shaper.ParseLimit("100/s")
	if err := linerate.Copy(context.Background(), os.Stdout, strings.NewReader(addr.String()), limit); err != nil {
		log.Fatal(err)
	}
}
END
go mod init example.com/importer 2>/dev/null
go mod edit -replace "$module=$work/clone"
go mod tidy 2>"$work/log" || fail "$(cat "$work/log")"
[ "$(go run .)" = 127.0.0.1:53 ] || fail "the importing module printed something else"
echo "ok  import from another module"
