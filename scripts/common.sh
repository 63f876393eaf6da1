# Shared by the scripts beside it, which source it.

root=$(cd "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/.." && pwd)

build_packages=(
  ca-certificates cmake g++ ninja-build pkgconf
  libboost-dev libcli11-dev libcurl4-openssl-dev libedit-dev libfmt-dev libjs-highlight.js libjs-markdown-it
  libpcre2-dev libsqlite3-dev libssl-dev libutf8proc-dev libxxhash-dev nlohmann-json3-dev
)
test_packages=(chromium chromium-driver libgmock-dev libgtest-dev libsimde-dev)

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

# Makes .venv hold the pinned Python packages.
prepare_python() {
  local venv=$root/.venv requirements=$root/tests/requirements.txt
  cmp -s "$requirements" "$venv/requirements.txt" && "$venv/bin/python" -c 'import pytest' 2>/dev/null && return
  python3 -c 'import ensurepip' 2>/dev/null || install_missing python3-venv
  python3 -m venv --clear "$venv"
  "$venv/bin/pip" install --quiet --disable-pip-version-check --requirement "$requirements"
  cp "$requirements" "$venv/requirements.txt"
}

has_nvcc() { command -v nvcc >/dev/null || [[ -x /usr/local/cuda/bin/nvcc ]]; }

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
