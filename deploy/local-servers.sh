# shellcheck shell=bash
# What minio-local.sh and cluster-local.sh share: they source it, call prepare,
# start their servers and brokers, and then call watch.

name=$(basename "$0" .sh)
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
dir=${LOCAL_DIR:-$root/$name-data}
minio_port=${MINIO_PORT:-9000}
endpoint=http://127.0.0.1:$minio_port
bucket=firn
secret_file=$dir/minio-secret
start_seconds=60
stopping=''
brokers=() # their process ids
servers=() # the names of what they depend on, by process id

export AWS_ACCESS_KEY_ID=firn-local AWS_REGION=us-east-1 AWS_EC2_METADATA_DISABLED=true
unset AWS_SESSION_TOKEN AWS_PROFILE

say() { echo "$name: $*" >&2; }
die() { say "$*"; exit 2; }
running() { kill -0 "$1" 2>/dev/null; }
request() { curl --disable --silent --noproxy '*' --max-time 5 --output /dev/null --write-out '%{http_code}' "$@"; }

# check_port VARIABLE PORT
checked_ports=' '
check_port() {
  if [[ ! $2 =~ ^[1-9][0-9]{0,4}$ ]] || (($2 > 65535)); then
    die "$1 has '$2'; a port is a number from 1 to 65535"
  fi
  if [[ $checked_ports == *" $2 "* ]] || (: <"/dev/tcp/127.0.0.1/$2") 2>/dev/null; then
    die "port $2 is in use; stop what is there, or set $1"
  fi
  checked_ports+="$2 "
}

# find_tool PROGRAM prints its path, and installs it if it is missing.
find_tool() {
  PATH=$root/.tools/bin:$PATH command -v "$1" && return
  "$root/scripts/install-tools" "$1" || die "$1 is missing; put it on PATH"
  echo "$root/.tools/bin/$1"
}

# The secret goes on no command line, which every user of the machine can read.
load_secret() {
  [[ -s $secret_file ]] || od -An -N20 -tx1 /dev/urandom | tr -d ' \n' >"$secret_file"
  AWS_SECRET_ACCESS_KEY=$(<"$secret_file")
  export AWS_SECRET_ACCESS_KEY
}

prepare() {
  check_port MINIO_PORT "$minio_port"
  command -v curl >/dev/null || die "curl is needed to make the bucket; install curl 7.75 or later"
  firn=${FIRN:-$root/bin/firn}
  if [[ -z ${FIRN:-} ]] && command -v go >/dev/null; then
    say "building bin/firn"
    go build -C "$root" -tags grpcnotrace -o "$firn" ./cmd/firn || die "Firn does not build"
  fi
  command -v "$firn" >/dev/null || die "$firn is not a program; install Go to have it built, or set FIRN to a firn binary"
  umask 077 # from here on: MinIO would let everyone read its files
  if ! mkdir -p "$dir/minio" 2>/dev/null || [[ ! -w $dir ]]; then
    die "cannot write to $dir; set LOCAL_DIR to another directory"
  fi
  load_secret
  trap on_signal INT TERM HUP
  trap stop_all EXIT
}

# spawn runs a server in a process group of its own, out of Ctrl-C's reach, so
# that this script chooses the order in which they stop.
spawn() {
  set -m
  "$@" </dev/null &
  set +m
}

# start_server NAME CHECK COMMAND... returns once the function CHECK succeeds.
start_server() {
  local server=$1 check=$2 deadline=$((SECONDS + start_seconds))
  shift 2
  spawn "$@" >"$dir/$server.log" 2>&1
  local pid=$!
  servers[pid]=$server
  until "$check"; do
    [[ -z $stopping ]] || exit 0
    running "$pid" || die "$server did not start; see $dir/$server.log"
    ((SECONDS < deadline)) || die "$server is not ready after $start_seconds s; see $dir/$server.log"
    sleep 0.1 || true
  done
}

# MinIO answers 409 if the bucket is there already.
make_bucket() {
  [[ $(request --aws-sigv4 "aws:amz:$AWS_REGION:s3" --header 'x-amz-content-sha256: UNSIGNED-PAYLOAD' \
    --request PUT "$endpoint/$bucket" --config - <<<"user = $AWS_ACCESS_KEY_ID:$AWS_SECRET_ACCESS_KEY") =~ ^(200|409)$ ]]
}

start_minio() {
  local minio
  minio=$(find_tool minio)
  MINIO_ROOT_USER=$AWS_ACCESS_KEY_ID MINIO_ROOT_PASSWORD=$AWS_SECRET_ACCESS_KEY MINIO_UPDATE=off MINIO_BROWSER=off \
    start_server minio make_bucket "$minio" server --quiet --certs-dir "$dir/minio-certs" --address "127.0.0.1:$minio_port" "$dir/minio"
  say "MinIO is at $endpoint, with its data in $dir. To read the bucket yourself:"
  say "  export AWS_ACCESS_KEY_ID=$AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY=\$(cat $(printf %q "$secret_file"))"
  say "  $firn inspect TOPIC --bucket s3://$bucket --s3-endpoint $endpoint"
}

# start_broker takes flags of firn serve.
start_broker() {
  spawn "$firn" serve --bucket "s3://$bucket" --s3-endpoint "$endpoint" "$@"
  brokers+=($!)
}

# signal_brokers fails if none runs. Bash 3 takes an empty array for an unset one.
signal_brokers() {
  local pid status=1
  for pid in ${brokers[@]+"${brokers[@]}"}; do
    if kill "-$1" "$pid" 2>/dev/null; then status=0; fi
  done
  return "$status"
}

# watch returns on a signal, or when the last broker has stopped.
watch() {
  local pid
  while [[ -z $stopping ]] && signal_brokers 0; do
    for pid in "${!servers[@]}"; do
      running "$pid" && continue
      signal_brokers KILL || true # they may have nowhere to upload to, and their disks keep what they acknowledged
      die "${servers[pid]} has stopped; see $dir/${servers[pid]}.log"
    done
    sleep 0.2 || true
  done
}

# A second signal is passed on, which makes Firn stop without uploading.
on_signal() {
  if [[ -n $stopping ]]; then signal_brokers TERM || true; fi
  stopping=yes
}

# reap returns a server's status. A signal ends a wait early.
reap() {
  while running "$1"; do wait "$1" || true; done
  wait "$1"
}

stop_all() {
  local status=$? pid
  stopping=yes
  signal_brokers TERM || true
  for pid in ${brokers[@]+"${brokers[@]}"}; do reap "$pid" || status=$?; done
  for pid in "${!servers[@]}"; do
    kill -TERM "$pid" 2>/dev/null || true
    reap "$pid" || true
  done
  exit "$status"
}
