#!/usr/bin/env bash
# The driver for kcat. ../../doc.go has the protocol.
set -euo pipefail

kcat=("${KCAT:-kcat}" -b "$1" -X "client.id=$2")
printing=(-u -f 'record %p %o %k %s\n')
command=$3 topic=$4
shift 4

case $command in
  produce)
    records=$(cat)
    partition=0
    for codec; do
      "${kcat[@]}" -P -t "$topic" -p $((partition++)) -X "compression.codec=$codec" -K ' ' <<<"$records"
    done
    ;;
  read)
    exec "${kcat[@]}" "${printing[@]}" -C -t "$topic" -p 0 -o "$1" \
      -X "max.partition.fetch.bytes=$2" -X auto.offset.reset=error -X check.crcs=true
    ;;
  join)
    # Without -E, kcat exits when its only broker is down.
    exec "${kcat[@]}" "${printing[@]}" -E -X auto.offset.reset=earliest \
      -X heartbeat.interval.ms=500 -X auto.commit.interval.ms=200 -G "$1" "$topic"
    ;;
  *) exit 2 ;;
esac
