#!/usr/bin/env bash
# Fails if a public package has changed in a way that could break a program written
# against release 1 or 2. It skips, with a message, in a checkout that lacks a release.
#
# usage: scripts/check-api.sh [PACKAGE...]    such as weblocker; the default is all
set -euo pipefail
shopt -s nullglob
cd "$(dirname "$0")/.."

version=v0.0.0-20261121134650-e1094eeca1b5
tools=${XDG_CACHE_HOME:-$HOME/.cache}/weblock/apidiff-$version
[ -x "$tools/apidiff" ] || GOBIN=$tools GOWORK=off go install -race=false "golang.org/x/exp/cmd/apidiff@$version"

# The releases need newer versions than the tree's lowest. With the newest, all share what is compiled.
export GOWORK=$PWD/test/newest/go.work

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

status=0
for release in 1 2; do
  old=$(scripts/export-release.sh $release) || {
    (($? == 3)) || exit 1
    echo "skipped the API check against release $release"
    continue
  }
  # The release's own directories make the list, so a package that has gone fails too.
  packages=$(cd "$old" && echo weblocker weblocker/weblockertest middleware admin weblockotel contrib/*)
  for package in ${*:-$packages}; do
    [ -d "$old/$package" ] || [ ! -d "$package" ] || continue # it came in a later release
    scripts/in-release.sh $release "$package" "$tools/apidiff" -w "$work/api" .
    # apidiff exits with 0 whatever differences it finds.
    breaks=$(cd "$package" && "$tools/apidiff" -incompatible "$work/api" .)
    if [ -z "$breaks" ]; then
      echo "ok    release $release  $package"
    else
      printf 'FAIL  release %s  %s\n%s\n' $release "$package" "$breaks"
      status=1
    fi
  done
done
exit $status
