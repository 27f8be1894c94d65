#!/bin/sh
# Writes bin/THIRD-PARTY-LICENSES, for the packages: the licences and notices of Go and
# of each module in the binary. It fails if a module has none.
set -eu
cd "$(dirname "$0")/.."

modules=$(
  for system in linux darwin; do
    GOOS=$system go list -deps -tags grpcnotrace -f '{{with .Module}}{{if not .Main}}{{.Path}} {{.Dir}}{{end}}{{end}}' ./cmd/firn || exit
  done
)
# Some distributions keep Go's own licence elsewhere. That of golang.org/x has the same text.
go_dir=$(go list -m -f '{{.Dir}}' golang.org/x/sys)

mkdir -p bin
printf '%s\n' "Go $go_dir" "$modules" | LC_ALL=C sort -u | while read -r name dir; do
  found=
  for file in "$dir"/LICEN[CS]E* "$dir"/COPYING* "$dir"/NOTICE* "$dir"/PATENTS*; do
    if [ -f "$file" ]; then
      found=yes
      printf '\n==== %s: %s ====\n\n' "$name" "${file##*/}"
      cat "$file"
    fi
  done
  if [ -z "$found" ]; then
    echo "licenses.sh: $name has no licence in $dir" >&2
    exit 1
  fi
done >bin/THIRD-PARTY-LICENSES
