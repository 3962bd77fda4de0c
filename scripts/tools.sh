# shellcheck shell=bash
# Finds or installs what the other scripts need. Sourced, from the root of the checkout.

readonly WASM=wasm32-unknown-unknown
readonly TOOLS=$PWD/.tools

fail() {
  echo "$*" >&2
  exit 1
}

has() { command -v "$1" >/dev/null; }

# eventually COMMAND...: repeats the command until it succeeds, for up to a minute.
eventually() {
  local deadline=$((SECONDS + 60))
  until "$@"; do
    ((SECONDS < deadline)) || fail "This did not succeed within a minute: $*"
    sleep 0.2
  done
}

# need COMMAND PACKAGE...: installs Debian packages unless COMMAND is there, or says what to install.
need() {
  local command=$1 as_root=()
  shift
  has "$command" && return
  [[ $EUID == 0 ]] || as_root=(sudo -n)
  if has apt-get && "${as_root[@]}" true 2>/dev/null; then
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "$@" >/dev/null
  else
    fail "$command is missing. Install it (on Debian: apt-get install $*) and run this again."
  fi
}

# Puts PostgreSQL's server programs on PATH, which Debian does not do.
use_postgres() {
  has initdb || need pg_ctlcluster postgresql
  has initdb || PATH=$(printf '%s:' /usr/lib/postgresql/*/bin)$PATH
}

use_node_packages() {
  need npm npm
  [[ node_modules/.package-lock.json -nt package-lock.json ]] || npm ci --silent
}

# Puts a Python with the packages of tests/providers on PATH.
use_python_packages() {
  local venv=$TOOLS/python wanted=tests/providers/requirements.txt
  if ! cmp --silent "$wanted" "$venv/installed"; then
    python3 -c 'import ensurepip' 2>/dev/null || need python3-venv python3-venv
    python3 -m venv "$venv"
    "$venv/bin/pip" install --quiet --disable-pip-version-check --requirement "$wanted"
    cp "$wanted" "$venv/installed"
  fi
  PATH=$venv/bin:$PATH
}

# Sets FUSEBOX_JAVA_LIBRARIES to the class path of the benchmark's Java peer.
use_java_libraries() {
  local artifact jar
  need javac default-jdk-headless
  FUSEBOX_JAVA_LIBRARIES=
  for artifact in com.netflix.concurrency-limits:concurrency-limits-core:0.5.4 org.slf4j:slf4j-{api,nop}:1.7.36; do
    jar=${artifact#*:}
    jar=$TOOLS/java/${jar/:/-}.jar
    if [[ ! -f $jar ]]; then
      need mvn maven
      mvn --quiet --batch-mode dependency:copy -Dartifact="$artifact" -DoutputDirectory="$TOOLS/java"
    fi
    FUSEBOX_JAVA_LIBRARIES+=${FUSEBOX_JAVA_LIBRARIES:+:}$jar
  done
  export FUSEBOX_JAVA_LIBRARIES
}

has_wasm_target() { [[ -d $(rustc --print target-libdir --target "$WASM" 2>/dev/null) ]]; }

# Puts a compiler that can build for the browser on PATH. It gets its own target folder, so that it and
# the native compiler do not evict each other's work.
use_wasm_compiler() {
  export CARGO_TARGET_DIR=$PWD/target/ui
  has_wasm_target && return
  if [[ ! -x $TOOLS/wasm/bin/rustc ]] && has micromamba; then
    micromamba create --quiet --yes --prefix "$TOOLS/wasm" --override-channels --channel conda-forge \
      rust=1.96.0 "rust-std-$WASM=1.96.0" trunk=0.21.14 binaryen=121
  fi
  if [[ -x $TOOLS/wasm/bin/rustc ]]; then
    PATH=$TOOLS/wasm/bin:$PATH
  elif has rustup; then
    rustup target add "$WASM"
  fi
  has_wasm_target || fail "Rust's $WASM target is missing. Install it (rustup target add $WASM) and run this again."
}

# Prints a hash of the dashboard's bundle and of what it is built from: the versions and features of
# its crates, the source of those that are in this repository, and the build's settings. Tests are
# left out, so that changing one does not call for a new bundle.
ui_stamp() {
  local root crates sources
  root=$(pwd -P)
  crates=$(cargo tree --locked --quiet -p fusebox-frontend -p fusebox-checker --target "$WASM" \
    -e normal,no-proc-macro --prefix none --format '{p} [{f}]' | sed 's/ (\*)$//')
  crates=$(LC_ALL=C sort -u <<<"${crates//"$root"\//}")
  sources=$(sed -n 's|^fusebox.* (\(.*\)) \[.*|\1/src|p' <<<"$crates" | while read -r folder; do
    find "$folder" -type f ! -name '.*' ! -name tests.rs ! -path '*/tests/*'
  done | LC_ALL=C sort)
  {
    printf '%s\n' "$crates" "$sources"
    xargs sed '/^mod tests {$/,/^}$/d' <<<"$sources"
    sed -n '/^\[profile.ui/,/^$/p' Cargo.toml
    find frontend/{build.rs,icon.svg,index.html,style} scripts/build-ui server/ui Trunk.toml \
      -type f ! -name '.*' -print0 | LC_ALL=C sort -z | xargs -0 shasum -a 256
  } | shasum -a 256 | cut -d' ' -f1
}
