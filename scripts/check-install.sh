#!/usr/bin/env bash
# Checks the committed tree as a user would meet it, in the README's ways: through
# a checkout, a git URL and a module zip. In each, the command is installed and run,
# and for each module a new program outside the checkout takes a lock. A year-old
# service must get no upgrade from adding the library, and the root module must
# build for macOS and Windows. Needs redis-server.
set -euo pipefail

repo=$(git -C "$(dirname "$0")" rev-parse --show-toplevel)
cd "$repo"
export GOWORK=off
module=$(go list -m)
extras=(weblockotel contrib/*)
for dir in . "${extras[@]}"; do go -C "$dir" mod download; done
cache=file://$(go env GOMODCACHE)/cache/download

work=$(mktemp -d)
server=
trap '[ -z "$server" ] || kill "$server"; rm -rf "$work"' EXIT
redis-server --port 0 --unixsocket "$work/redis.sock" --save '' --dir "$work" >"$work/redis.log" &
server=$!
export REDIS_URL=unix://$work/redis.sock

src=$work/clone
git clone --quiet "$repo" "$src"
git -C "$src" checkout --quiet -B main

# -trimpath lets the three ways share compiled packages, with each other and with .ci/run.
export GOFLAGS="${GOFLAGS:-} -trimpath -modcacherw"

# Each module is tried with the oldest Go that it allows.
ln -s "$(scripts/oldest-goroot.sh .)" "$work/go-weblock"
for dir in "${extras[@]}"; do ln -s "$(scripts/oldest-goroot.sh "$dir")" "$work/go-$(basename "$dir")"; done
export GOTOOLCHAIN=local PATH=$work/go-weblock/bin:$PATH

quietly() { "$@" 2>"$work/log" || { cat "$work/log" >&2; return 1; }; }

# Each takes the folder of a module besides the root's, if there is one.
from_checkout() {
  go mod edit -replace "$module=$src" ${1:+-replace "$module/$1=$src/$1"}
  version=v0.0.0-00010101000000-000000000000 at_version "$1"
}
at_version() { go get "$module@$version" ${1:+"$module/$1@$version"}; }

take_locks() { # one of the functions above
  for dir in "" "${extras[@]}"; do (
    name=$(basename "${dir:-weblock}")
    PATH=$work/go-$name/bin:$PATH
    cd "$(mktemp -d "$work/user.XXXXXX")"
    cp "$src"/scripts/testdata/install/{main,"$name"}.go .
    quietly go mod init example.com/user
    quietly "$1" "$dir"
    [ "$(quietly go run -mod=mod .)" = 1 ] || { echo "$name took no lock" >&2; exit 1; }
    echo "$name took a lock"
  ); done
}

run_command() { # the arguments of go install
  rm -f "$work/weblock"
  GOBIN=$work quietly go install "$@"
  "$work/weblock" --version
  "$work/weblock" run user 2 -- "$work/weblock" list | grep user
}

# The versions that the build selects, and the modules that go.sum names.
selected() { go list -m -f '{{.Path}} {{.Version}}' all && grep '^go ' go.mod; }
summed() { cut -d' ' -f1 go.sum | sort -u; }

add_to_service() {
  cd "$(mktemp -d "$work/service.XXXXXX")"
  cp "$src/scripts/testdata/service/go.mod.txt" go.mod
  cp "$src/scripts/testdata/service/before.go" .
  quietly go mod tidy
  selected >"$work/selected"
  summed >"$work/summed"

  cp "$src"/scripts/testdata/{service/admin.go,install/main.go,install/weblockgin.go} .
  go mod edit -replace "$module=$src" -replace "$module/contrib/weblockgin=$src/contrib/weblockgin"
  quietly go mod tidy
  if selected | awk 'NR == FNR { was[$1] = $2; next } $1 in was && was[$1] != $2' "$work/selected" - | grep .; then
    echo "adding the library upgraded these" >&2
    exit 1
  fi
  # miniredis, with its Lua, is the server of the public package weblockertest.
  if summed | grep -vxFf "$work/summed" | grep -vx -e github.com/alicebob/miniredis/v2 -e github.com/yuin/gopher-lua; then
    echo "adding the library put these in go.sum" >&2
    exit 1
  fi
  [ "$(quietly go run .)" = 1 ] || { echo "the service took no lock" >&2; exit 1; }
  echo "the service took a lock, and nothing was upgraded"
}

part() { echo "== $* (at $SECONDS s)"; }

part "a year-old service"
add_to_service

export GOSUMDB=off GOPROXY=$cache # from here on, everything comes from this machine

part "macOS and Windows" # unoptimised, which compiles faster
for system in darwin windows; do GOOS=$system go build -C "$src" -gcflags='all=-N -l -dwarf=false' ./...; done

part "a checkout"
take_locks from_checkout
run_command -C "$src" ./cmd/weblock

part "a git URL"
(
  export GOMODCACHE=$work/git-cache GOPRIVATE=$module
  export GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0=url.file://$src.insteadOf GIT_CONFIG_VALUE_0=https://$module
  version=main
  take_locks at_version
  run_command "$module/cmd/weblock@$version"
)

part "module zips" # those that the go command has just built from git
mkdir -p "$work/proxy/$module"
cp -r "$work/git-cache/cache/download/$module/." "$work/proxy/$module/"
export GOMODCACHE=$work/zip-cache GOPROXY=file://$work/proxy,$cache
version=$(basename "$work/proxy/$module/@v/"*.zip .zip)
take_locks at_version
run_command "$module/cmd/weblock@$version"
