#!/usr/bin/env bash
# Prints the GOROOT of the oldest Go that the module in the given directory allows,
# after downloading that Go through the module proxy if need be.
set -euo pipefail

version=$(sed -n 's/^go //p' "${1:?usage: $0 DIRECTORY}/go.mod")
GOTOOLCHAIN=go$version GOWORK=off go env -C "$1" GOROOT
