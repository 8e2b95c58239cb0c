#!/bin/sh
# Builds an archive for each OS/ARCH argument, and a Debian package for each
# Linux one, into dist/. make dist runs it, once bin/ is built.
set -eu
umask 022

version=$(bin/throttle --version | cut -d' ' -f2)
maintainer=${MAINTAINER:-$(git log -1 --format='%cn <%ce>' 2>/dev/null || echo "$(id -un) <$(id -un)@$(uname -n)>")}
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
rm -rf dist
mkdir dist
dist=$PWD/dist

archive() {
	folder=$stage/$name
	mkdir "$folder"
	CGO_ENABLED=0 GOOS=$os GOARCH=$arch go build $BUILD_FLAGS -o "$folder/" ./cmd/throttle
	cp -R ./*.md docs bin/share "$folder"
	if [ "$os" = windows ]; then
		(cd "$stage" && zip -qr "$dist/$name.zip" "$name")
	else
		tar -C "$stage" -czf "$dist/$name.tar.gz" "$name"
	fi
}

debian_package() {
	root=$stage/deb-$arch
	share=$root/usr/share
	mkdir -p "$root/DEBIAN" "$root/usr/bin" "$share/doc/throttle/examples"
	cp "$folder/throttle" "$root/usr/bin"
	cp -R bin/share "$root/usr"
	cp -R ./*.md docs "$share/doc/throttle"
	cp cmd/throttle/packaging/throttle-relay.service "$share/doc/throttle/examples"
	mv "$share/zsh/site-functions" "$share/zsh/vendor-completions"
	gzip -9n "$share/man/man1/throttle.1"
	gzip -9n >"$share/doc/throttle/changelog.gz" <<-END
		throttle ($version) unstable; urgency=medium

		  * See CHANGELOG.md.

		 -- $maintainer  $(LC_ALL=C date -R)
	END
	cat >"$root/DEBIAN/control" <<-END
		Package: throttle
		Version: $version
		Architecture: $arch
		Maintainer: $maintainer
		Installed-Size: $(du -sk "$root/usr" | cut -f1)
		Section: utils
		Priority: optional
		Description: hold lines, bytes or datagrams to a rate
		 A filter for pipes and a UDP relay that slow or drop the excess, by one
		 of five algorithms, in all or for each key.
	END
	dpkg-deb --root-owner-group -Zgzip --build "$root" "$dist" >/dev/null
}

for platform; do
	os=${platform%/*} arch=${platform#*/}
	name=throttle-$version-$os-$arch
	archive
	if [ "$os" != linux ]; then
		continue
	elif command -v dpkg-deb >/dev/null; then
		debian_package
	else
		echo "no Debian package for $arch: dpkg-deb is not installed" >&2
	fi
done

cd dist
if command -v sha256sum >/dev/null; then sha256sum throttle*; else shasum -a 256 throttle*; fi >SHA256SUMS
ls
