# Shared by the scripts beside it, which source it.

root=$(cd "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/.." && pwd)

build_packages=(
  ca-certificates cmake g++ ninja-build pkgconf
  libboost-dev libcli11-dev libcurl4-openssl-dev libedit-dev libfmt-dev libjs-highlight.js libjs-markdown-it
  libpcre2-dev libsqlite3-dev libssl-dev libutf8proc-dev libxxhash-dev nlohmann-json3-dev
)
test_packages=(chromium chromium-driver curl libgmock-dev libgtest-dev libsimde-dev)

# install_missing PACKAGE...: installs those of the Debian packages that are not there. It leaves stdin unread.
install_missing() {
  if ! command -v apt-get >/dev/null; then
    echo "There is no apt-get here. If the build fails, install this system's versions of: $*" >&2
    return
  fi
  local package missing=() as_root=()
  for package in "$@"; do
    [[ $(dpkg-query --show --showformat='${db:Status-Abbrev}' "$package" 2>/dev/null) == ?i* ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  if ((EUID != 0)); then
    if ! command -v sudo >/dev/null; then
      echo "error: packages are missing. As root, run: apt-get update && apt-get install ${missing[*]}" >&2
      exit 1
    fi
    as_root=(sudo)
  fi
  echo "Installing ${missing[*]}" >&2
  local apt=("${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)
  # One broken source fails the update, though the others may have all that is needed.
  "${apt[@]}" update </dev/null >&2 || true
  "${apt[@]}" install --yes --no-install-recommends "${missing[@]}" </dev/null >&2
}

# prepare_python [FOLDER REQUIREMENTS]: makes .venv, or that folder, hold the pinned Python packages.
prepare_python() {
  local venv=$root/${1:-.venv} requirements=$root/${2:-tests/requirements.txt}
  cmp -s "$requirements" "$venv/requirements.txt" && "$venv/bin/pip" --version &>/dev/null && return
  python3 -c 'import ensurepip' 2>/dev/null || install_missing python3-venv
  python3 -m venv --clear "$venv"
  "$venv/bin/pip" install --quiet --disable-pip-version-check --requirement "$requirements" </dev/null >&2
  cp "$requirements" "$venv/requirements.txt"
}

# Makes $node_modules hold Debian's Jest, node-addon-api and Node's types. They are unpacked, since apt will not install
# them beside a Node that is not Debian's.
node_modules=$root/.node-modules/usr/share/nodejs
prepare_node() {
  command -v node >/dev/null || install_missing nodejs libnode-dev
  install_missing node-typescript
  [[ -d $node_modules ]] && return
  local folder package
  folder=$(mktemp -d)
  mkdir -p "$folder/lists/partial"
  # Lists of its own need no root.
  local options=(-o "Dir::State::Lists=$folder/lists" -o "Dir::Cache=$folder" -o "APT::Sandbox::User=$(id -un)")
  apt-get -qq "${options[@]}" update </dev/null >&2 || true
  {
    apt-cache "${options[@]}" depends --recurse --important jest | grep -E '^(jest|node-|libjs-)'
    echo node-addon-api
    apt-cache "${options[@]}" madison nodejs | awk '/dfsg/ { print "nodejs=" $3; exit }'
  } | sort -u | (cd "$folder" && xargs apt-get -qq "${options[@]}" download >&2)
  for package in "$folder"/*.deb; do dpkg-deb --extract "$package" "$folder/unpacked"; done
  mv -T "$folder/unpacked" "$root/.node-modules"
  rm -r "$folder"
}

has_nvcc() { command -v nvcc >/dev/null || [[ -x /usr/local/cuda/bin/nvcc ]]; }

# This machine's GPUs, as KHIPU_CUDA_ARCHITECTURES. nvcc's "native" would leave out Hopper's own instructions.
# nvidia-smi also lists cards that are too old for the kernels, even if CUDA_VISIBLE_DEVICES hides them.
gpu_architectures() {
  nvidia-smi --query-gpu=compute_cap --format=csv,noheader |
    awk '$1 >= 8' | sed 's/\.//; s/^90$/90a/' | sort -u | paste -sd ';'
}

# A build folder that is there keeps its settings.
configure_release() {
  [[ -f $root/build/build.ninja ]] || cmake -S "$root" --preset release -DKHIPU_TESTS=OFF </dev/null >&2
}

# Builds build/khipu, and for a GPU its CUDA library. It leaves stdin unread, and writes only to stderr.
build_program() {
  install_missing "${build_packages[@]}"
  configure_release
  cmake --build "$root/build" --target khipu --parallel "$(nproc)" </dev/null >&2
  if has_nvcc && nvidia-smi -L &>/dev/null; then
    { cmake "$root/build" -DKHIPU_CUDA_ARCHITECTURES="$(gpu_architectures)" -DKHIPU_CUDA_STRICT=OFF &&
      cmake --build "$root/build" --target khipu-cuda --parallel "$(nproc)"; } </dev/null >&2 ||
      echo "warning: the CUDA library was not built, so models run on the CPU" >&2
  fi
}

# A typed -m or -hf overrules this variable.
choose_default_model() {
  [[ ${LLAMA_ARG_MODEL:-} ]] || export LLAMA_ARG_HF_REPO=${LLAMA_ARG_HF_REPO:-HuggingFaceTB/SmolLM2-135M-Instruct}
}

# run_checks COMMAND...: runs them all, and names those that fail.
run_checks() {
  local check failed=()
  for check in "$@"; do
    echo "== $check (at $SECONDS s)"
    "$check" || failed+=("$check")
  done
  if ((${#failed[@]})); then
    echo "Failed: ${failed[*]}" >&2
    exit 1
  fi
  echo "All passed in $SECONDS s."
}
