# shellcheck shell=bash
# What the scripts share. Sourcing it enters the checkout.
cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit
target=$(realpath -m "${CARGO_TARGET_DIR:-target}")

# need PROGRAM[:PACKAGE]...  installs Debian's package for each program that is missing.
need() {
  local entry missing=() as_root=()
  for entry; do
    command -v "${entry%%:*}" >/dev/null || missing+=("${entry#*:}")
  done
  ((${#missing[@]})) || return 0
  ((EUID == 0)) || as_root=(sudo)
  echo "Installing ${missing[*]}" >&2
  if ! { "${as_root[@]}" apt-get update -qq &&
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "${missing[@]}"; } >&2; then
    echo "Please install these, then run this again: ${missing[*]}" >&2
    exit 1
  fi
}

# python_tool PACKAGE [VERSION [EXTRAS]]  installs it in a virtualenv in the build folder, whose programs join the PATH.
python_tool() {
  local home=$target/python
  /usr/bin/python3 -c 'import ensurepip' 2>/dev/null || need python3-venv
  [[ -x $home/bin/pip ]] || /usr/bin/python3 -m venv "$home"
  "$home/bin/pip" show --quiet "$1" 2>/dev/null || "$home/bin/pip" install --quiet "$1${3-}${2:+==$2}"
  PATH=$PATH:$home/bin
}

# node_tool PACKAGE VERSION  does the same with npm.
node_tool() {
  local home=$target/node
  [[ -d $home/node_modules/$1 ]] || npm install --silent --no-audit --no-fund --prefix "$home" "$1@$2"
  PATH=$PATH:$home/node_modules/.bin
}

# Installs the programs that the tests run.
test_tools() {
  need cc:gcc make git perl jq rg:ripgrep ps:procps unshare:util-linux node:nodejs npm \
    /usr/bin/python3:python3 /usr/bin/pytest:python3-pytest \
    curl openssl ssh-keygen:openssh-client gh /usr/bin/aws:awscli kubectl:kubernetes-client pg_createcluster:postgresql \
    man:man-db /usr/bin/jsonschema:python3-jsonschema strace faketime \
    /usr/bin/pip3:python3-pip go:golang-go mvn:maven javac:default-jdk-headless /sbin/ip:iproute2 git-lfs
  python_tool uv
  python_tool pre-commit
  python_tool radicale
  python_tool mcp 2.4.1
  python_tool mini-swe-agent 2.4.6
  python_tool psycopg-binary 3.3.11
  python_tool psycopg 3.3.11
  python_tool boto3 1.45.9
  python_tool moto 5.2.7 '[server]'
  python_tool websockets 17.4
  python_tool mcp-server-git 2026.10.19
  node_tool pg 8.23.1
  node_tool @modelcontextprotocol/server-everything 2026.8.31
  node_tool opencode-ai 1.19.5
  node_tool @openai/codex 0.177.3
  node_tool @anthropic-ai/claude-code 2.1.358
  node_tool @google/gemini-cli 0.72.0
  node_tool husky 9.1.7
  node_tool pnpm 10.34.10
  node_tool yarn 1.22.22
  # The later yarn has the same name, so it gets a folder of its own, off the PATH.
  [[ -d $target/node/berry/node_modules/@yarnpkg/cli-dist ]] ||
    npm install --silent --no-audit --no-fund --prefix "$target/node/berry" @yarnpkg/cli-dist@4.19.0
}

# Prints the path of the program that holds the integration tests.
integration_tests() {
  cargo test --quiet --locked --no-run --test integration --message-format json |
    jq --raw-output 'select(.target.name == "integration").executable'
}

# Prints the folder in which scripts/release leaves the programs that it packs.
released_programs() {
  echo "$target/$(rustc --print host-tuple)/release"
}

# build PROFILE  builds the programs, unless $WARDSH_BIN names a folder with others, and puts them first on the PATH.
build() {
  need cc:gcc
  [[ -n ${WARDSH_BIN-} ]] || cargo build --profile "$1" --locked
  PATH=${WARDSH_BIN:-$target/$1}:$PATH
}

# Makes $scratch with a home folder and a workspace in it, and enters the workspace.
enter_scratch() {
  scratch=$(mktemp -d)
  trap 'rm -rf "$scratch"' EXIT
  mkdir "$scratch/home" "$scratch/work"
  export CARGO_HOME=${CARGO_HOME:-$HOME/.cargo} RUSTUP_HOME=${RUSTUP_HOME:-$HOME/.rustup}
  export HOME=$scratch/home
  unset WARDSH_REGISTRY WARDSH_WORKSPACE WARDSH_STATE XDG_CONFIG_HOME XDG_STATE_HOME
  cd "$scratch/work" || exit
}

made_up_token() {
  head -c 24 /dev/urandom | base64 | tr '+/' 'xy'
}

# declare_tool CHECKOUT  writes ~/tool.toml: the shipped registry, with a tool `t` that has a credential.
declare_tool() {
  made_up_token >"$HOME/token"
  printf '%s\n' '[credentials]' 'c.file = "~/token"' '[tools]' \
    't = { program = "true", reads = "*", credential = "c", inject.env = "T" }' | cat "$1/tools.toml" - >"$HOME/tool.toml"
}

# mcp_open COMMAND...  starts an MCP server, and greets it. Its id is $MCP_PID.
mcp_open() {
  coproc MCP { exec "$@"; }
  mcp_id=0
  mcp_ask initialize '{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"script","version":"0"}}'
  echo '{"jsonrpc":"2.0","method":"notifications/initialized"}' >&"${MCP[1]}"
}

# mcp_ask METHOD PARAMS  leaves the answer in $REPLY.
mcp_ask() {
  printf '{"jsonrpc":"2.0","id":%d,"method":"%s","params":%s}\n' $((++mcp_id)) "$1" "$2" >&"${MCP[1]}"
  read -ru "${MCP[0]}"
}

# mcp_shell COMMAND  fails if that does. It has no quote or backslash in it.
mcp_shell() {
  mcp_ask tools/call '{"name":"shell","arguments":{"command":"'"$1"'"}}'
  [[ $REPLY == *'"isError":false'* ]] || { echo "$REPLY" >&2 && false; }
}

mcp_close() {
  local input=${MCP[1]} server=$MCP_PID
  exec {input}>&-
  wait "$server"
}
