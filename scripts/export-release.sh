#!/usr/bin/env bash
# Prints the name of a directory that has the files of release 1 or 2. It exits with 3,
# and says why, if this is no git checkout or lacks that release's commit.
#
# The directory is kept, because Go reuses a compiled package only at the same path.
# Callers must not write to it.
set -euo pipefail
cd "$(dirname "$0")/.."

case ${1:-} in
  1) commit=1456488d2eef7db0eac41235e434d2f691493497 ;;
  2) commit=269823863115ed3ec5e8bc2fa219d4bcd85b4af4 ;;
  *) echo "usage: $0 1|2" >&2; exit 2 ;;
esac

if [ ! -e .git ] || ! git cat-file -e "$commit^{commit}" 2>/dev/null; then
  echo "release $1 is commit ${commit:0:7}, and this is not a git checkout that has it" >&2
  exit 3
fi

cache=${XDG_CACHE_HOME:-$HOME/.cache}/weblock
name=release-${commit:0:7}
if [ ! -d "$cache/$name" ]; then
  mkdir -p "$cache"
  partial=$(mktemp -d "$cache/partial.XXXXXX")
  trap 'rm -rf "$partial"' EXIT
  git archive --prefix="$name/" "$commit" | tar -x -C "$partial"
  mv "$partial/$name" "$cache/" 2>/dev/null || [ -d "$cache/$name" ] # another run may have finished first
fi
echo "$cache/$name"
