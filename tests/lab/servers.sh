# shellcheck shell=bash
# Sourced at the top of the repository: starts the servers that a command needs, and stops at exit what it started.
#
# CLUSTER says where pods run:
#   own    the kube context that MAPJOB_CONTEXT names, with MinIO on this machine
#   lab    tests/lab/cluster, for root on Linux
#   none   nowhere; MinIO listens on loopback

# shellcheck source=scripts/build-settings.sh
. scripts/build-settings.sh

if [[ -n ${MAPJOB_CONTEXT:-} ]]; then
  CLUSTER=own
elif [[ $(uname) == Linux && $EUID == 0 ]]; then
  CLUSTER=lab
else
  CLUSTER=none
fi

WORK=$(mktemp -d)
LAST_WORDS="rm -rf $(printf %q "$WORK")"
trap 'set +e; eval "$LAST_WORDS"' EXIT
trap 'exit 130' INT TERM

# at_exit COMMAND   runs before those given earlier.
at_exit() { LAST_WORDS="$1; $LAST_WORDS"; }

need_cluster() {
  [[ $CLUSTER != none ]] || fail "this needs a cluster. Run it as root on Linux, which starts one, or name your own:
  MAPJOB_CONTEXT=kind-kind MAPJOB_HOST_IP=ADDRESS make ...     (see docs/contributing.md)"
}

# Exports KUBECONFIG, the AWS_* variables, LAB_HOST_IP and LAB_BUSYBOX.
start_cluster() {
  export PATH=$TOOLS/bin:$PATH
  unset AWS_PROFILE AWS_SESSION_TOKEN AWS_ENDPOINT_URL_S3
  case $CLUSTER in
    lab)
      if ! tests/lab/cluster is-up; then
        at_exit "tests/lab/cluster down"
        tests/lab/cluster up
      fi
      eval "$(tests/lab/cluster env)"
      export MAPJOB_LOAD="$PWD/tests/lab/cluster load" LAB_BUSYBOX=lab.local/busybox:1
      ;;
    own)
      use_own_cluster
      start_store "$MAPJOB_HOST_IP"
      ;;
    none)
      # No test may reach the current kube context by accident.
      export KUBECONFIG=$WORK/no-cluster
      start_store 127.0.0.1
      ;;
  esac
}

use_own_cluster() {
  [[ -n ${MAPJOB_HOST_IP:-} ]] ||
    fail "set MAPJOB_HOST_IP to an address of this machine that pods can reach; see docs/contributing.md"
  if [[ -z ${MAPJOB_LOAD:-} ]]; then
    case $MAPJOB_CONTEXT in
      kind-*) need kind "See https://kind.sigs.k8s.io" && MAPJOB_LOAD="kind load image-archive --name ${MAPJOB_CONTEXT#kind-}" ;;
      minikube) MAPJOB_LOAD="minikube image load" ;;
      *) fail "set MAPJOB_LOAD to a command that loads an image archive, its last argument, into $MAPJOB_CONTEXT" ;;
    esac
  fi
  command -v kubectl >/dev/null || conda_packages "$TOOLS" "$KUBECTL_PACKAGE"
  command -v helm >/dev/null || conda_packages "$TOOLS" "$HELM_PACKAGE"
  # A copy with that one context: the user's own file, and its current context, stay as they are.
  kubectl config view --minify --flatten --context "$MAPJOB_CONTEXT" >"$WORK/kubeconfig"
  chmod 600 "$WORK/kubeconfig"
  export KUBECONFIG=$WORK/kubeconfig MAPJOB_LOAD LAB_BUSYBOX=${LAB_BUSYBOX:-busybox:1.37}
  kubectl get --raw /readyz --request-timeout 10s >/dev/null || fail "the cluster of $MAPJOB_CONTEXT does not answer"
}

# start_store ADDRESS
start_store() {
  need curl "Install it with your system's package manager."
  command -v minio >/dev/null || conda_packages "$TOOLS" "$MINIO_PACKAGE"
  local address=$1:${MAPJOB_STORE_PORT:-9000} store
  AWS_SECRET_ACCESS_KEY=$(od -An -N16 -tx1 /dev/urandom | tr -d ' \n')
  export AWS_ENDPOINT_URL=http://$address AWS_ACCESS_KEY_ID=labadmin AWS_SECRET_ACCESS_KEY
  export AWS_REGION=us-east-1 AWS_EC2_METADATA_DISABLED=true LAB_HOST_IP=$1 LAB_NODE_IP=$1
  MINIO_ROOT_USER=$AWS_ACCESS_KEY_ID MINIO_ROOT_PASSWORD=$AWS_SECRET_ACCESS_KEY MINIO_UPDATE=off MINIO_BROWSER=off \
    minio server --quiet --address "$address" --certs-dir "$WORK/certs" "$WORK/s3" &>"$WORK/minio.log" &
  store=$!
  at_exit "kill $store; wait $store"
  for _ in {1..120}; do
    sleep 0.5
    kill -0 $store 2>/dev/null || break
    if s3 GET "" &>/dev/null; then return; fi
  done
  fail "MinIO did not start on $address; MAPJOB_STORE_PORT chooses another port. $(cat "$WORK/minio.log")"
}

# s3 METHOD BUCKET/KEY [CURL_OPTION...]
s3() {
  curl -fsS --noproxy '*' --aws-sigv4 "aws:amz:$AWS_REGION:s3" --user "$AWS_ACCESS_KEY_ID:$AWS_SECRET_ACCESS_KEY" \
    -H 'x-amz-content-sha256: UNSIGNED-PAYLOAD' -X "$1" "$AWS_ENDPOINT_URL/$2" "${@:3}"
}

start_databases() {
  tests/lab/databases is-up || at_exit "tests/lab/databases down"
  tests/lab/databases up
  eval "$(tests/lab/databases env)"
}

install_pythons() {
  tests/lab/python up
  eval "$(tests/lab/python env)"
}

# load_image debug|release
load_image() {
  build_image "$1" "$WORK/image.tar"
  $MAPJOB_LOAD "$WORK/image.tar"
}

# install_operator debug|release
install_operator() {
  load_image "$1"
  tests/lab/install-operator
}
