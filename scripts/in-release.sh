#!/usr/bin/env bash
# Runs a command in a package's directory in release 1 or 2.
#
# usage: scripts/in-release.sh RELEASE PACKAGE COMMAND...
#
# The release's dependencies are raised to those of the working tree, as they would be in a
# user's module. With the newest versions, Go then compiles them once for all releases.
set -euo pipefail
cd "$(dirname "$0")/.."

release=$(scripts/export-release.sh "$1")
package=$2
shift 2

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

{
  echo "module versions"
  go list -C "$package" -deps -f '{{with .Module}}{{if not (or .Main .Replace)}}require {{.Path}} {{.Version}}{{end}}{{end}}' . | sort -u
} >"$work/go.mod"
cat go.sum ./*/go.sum ./*/*/go.sum test/newest/go.work.sum | sort -u >"$work/go.sum"

module=$(GOWORK=off go list -C "$release/$package" -m -f '{{.Dir}}')
export GOWORK=$work/go.work
go work init
go mod edit -go=1.25.0 "$work/go.mod"
go work use "$work" "$release" "$module"
cd "$release/$package"
"$@"
