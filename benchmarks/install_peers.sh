#!/usr/bin/env bash
# Install the peers under $PEERS. MXNet needs an old NumPy, and so an environment of its own.
set -euo pipefail
peers=${PEERS:-$HOME/.cache/glassnet-peers}
python=${PYTHON:-python3}

install() {
  local environment=$peers/$1
  shift
  [ -e "$environment/.ready" ] && return
  if ! "$python" -c 'import sys; sys.exit(sys.version_info[:2] not in [(3, 10), (3, 11)])'; then
    echo "MXNet's NumPy needs Python 3.10 or 3.11: name one with PYTHON=" >&2
    exit 1
  fi
  echo "Installing $* in $environment" >&2
  "$python" -m venv "$environment"
  "$environment/bin/pip" install -q "$@"
  touch "$environment/.ready"
}

install mx mxnet==1.9.1 numpy==1.23.5
install rt numpy onnx onnxruntime openvino torch==2.13.0
