#!/usr/bin/env bash
set -euo pipefail

usage() {
  cat <<'END'
Starts MinIO, and Firn with its bucket there, on loopback and without Docker.
Ctrl-C stops Firn, which uploads what it holds, and then MinIO.

  deploy/minio-local.sh [flags of firn serve]

  LOCAL_DIR     where both keep their data   minio-local-data, in the clone
  MINIO_PORT    MinIO's port                 9000
  FIRN_LISTEN   Firn's address for clients   127.0.0.1:9092
  FIRN_ADMIN    Firn's admin address         127.0.0.1:9192
  FIRN          the binary to run            bin/firn, built from the clone
END
}

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
dir=${LOCAL_DIR:-$root/minio-local-data}
port=${MINIO_PORT:-9000}
endpoint=http://127.0.0.1:$port
bucket=firn
start_seconds=60
minio_pid='' firn_pid='' stopping=''

export AWS_ACCESS_KEY_ID=firn-local AWS_SECRET_ACCESS_KEY=firn-local-secret
export AWS_REGION=us-east-1 AWS_EC2_METADATA_DISABLED=true
unset AWS_SESSION_TOKEN AWS_PROFILE

say() { echo "minio-local: $*" >&2; }
die() { say "$*"; exit 2; }
running() { [[ -n $1 ]] && kill -0 "$1" 2>/dev/null; }

# spawn runs a server in a process group of its own, out of Ctrl-C's reach, so
# that this script chooses the order in which they stop.
spawn() {
  set -m
  "$@" </dev/null &
  set +m
}

# finish stops a server and returns its status. A signal ends a wait early.
finish() {
  if running "$1"; then kill -TERM "$1"; fi
  while running "$1"; do wait "$1" || true; done
  wait "$1"
}

# A second signal is passed on, which makes Firn stop without uploading.
on_signal() {
  if [[ -n $stopping ]] && running "$firn_pid"; then kill -TERM "$firn_pid"; fi
  stopping=yes
}

stop_both() {
  local status=$?
  stopping=yes
  if [[ -n $firn_pid ]]; then finish "$firn_pid" || status=$?; fi
  if [[ -n $minio_pid ]]; then finish "$minio_pid" || true; fi
  exit "$status"
}

find_programs() {
  command -v curl >/dev/null || die "curl is needed to make the bucket; install curl 7.75 or later"
  if ! minio=$(PATH=$root/.tools/bin:$PATH command -v minio); then
    "$root/scripts/install-tools" minio || die "MinIO is missing; put minio on PATH"
    minio=$root/.tools/bin/minio
  fi
  firn=${FIRN:-$root/bin/firn}
  if [[ -z ${FIRN:-} ]] && command -v go >/dev/null; then
    say "building bin/firn"
    go build -C "$root" -o "$firn" ./cmd/firn || die "Firn does not build"
  fi
  command -v "$firn" >/dev/null || die "$firn is not a program; install Go to have it built, or set FIRN to a firn binary"
}

# make_bucket prints the status of MinIO's answer: 409 if the bucket is there.
make_bucket() {
  curl --disable --silent --noproxy '*' --max-time 5 --output /dev/null --write-out '%{http_code}' \
    --aws-sigv4 "aws:amz:$AWS_REGION:s3" --user "$AWS_ACCESS_KEY_ID:$AWS_SECRET_ACCESS_KEY" \
    --header 'x-amz-content-sha256: UNSIGNED-PAYLOAD' --request PUT "$endpoint/$bucket"
}

start_minio() {
  spawn env MINIO_ROOT_USER="$AWS_ACCESS_KEY_ID" MINIO_ROOT_PASSWORD="$AWS_SECRET_ACCESS_KEY" MINIO_UPDATE=off MINIO_BROWSER=off \
    "$minio" server --quiet --certs-dir "$dir/minio-certs" --address "127.0.0.1:$port" "$dir/minio" >"$dir/minio.log" 2>&1
  minio_pid=$!
  local answer deadline=$((SECONDS + start_seconds))
  until answer=$(make_bucket) && [[ $answer == 200 || $answer == 409 ]]; do
    [[ -z $stopping ]] || exit 0
    running "$minio_pid" || die "MinIO did not start; see $dir/minio.log"
    ((SECONDS < deadline)) || die "MinIO made no bucket in $start_seconds s (HTTP status ${answer:-none}); see $dir/minio.log"
    sleep 0.1 || true
  done
}

case ${1:-} in -h | --help) usage; exit ;; esac
if [[ ! $port =~ ^[1-9][0-9]{0,4}$ ]] || ((port > 65535)); then
  die "MINIO_PORT is '$port'; set it to a number from 1 to 65535"
fi
if (: <"/dev/tcp/127.0.0.1/$port") 2>/dev/null; then
  die "port $port is in use; stop what is there, or set MINIO_PORT"
fi
if ! mkdir -p "$dir/minio" 2>/dev/null || [[ ! -w $dir ]]; then
  die "cannot write to $dir; set LOCAL_DIR to another directory"
fi
find_programs

trap on_signal INT TERM HUP
trap stop_both EXIT
start_minio
say "MinIO is at $endpoint, with its data in $dir. To read the bucket yourself:"
say "  export AWS_ACCESS_KEY_ID=$AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY=$AWS_SECRET_ACCESS_KEY"
say "  $firn inspect TOPIC --bucket s3://$bucket --s3-endpoint $endpoint"

spawn "$firn" serve --data-dir "$dir/firn" --bucket "s3://$bucket" --s3-endpoint "$endpoint" "$@"
firn_pid=$!
while [[ -z $stopping ]] && running "$firn_pid"; do
  if ! running "$minio_pid"; then
    kill -KILL "$firn_pid" # it has nowhere to upload to, and its disk keeps what it acknowledged
    die "MinIO has stopped; see $dir/minio.log"
  fi
  sleep 0.2 || true
done
