#!/usr/bin/env bash
# The steps of ../action.yml, which passes its inputs as MAREMARK_* variables: `bash steps.sh fetch|judge|report`.
# It must also run in macOS's bash 3.2, and in Git's bash on Windows.
set -eo pipefail

fail() {
  echo "::error::$1"
  exit 1
}

# In a container job the checkout has another owner, so git refuses it. The job runs that code anyway, so our steps
# trust it, with its submodules. A file of ours says so, and the user's settings stay as they are.
trust_the_checkout() {
  if git rev-parse --git-dir > /dev/null 2>&1; then
    return
  fi
  local settings="$RUNNER_TEMP/maremark.gitconfig"
  rm -f "$settings"
  git config --file "$settings" --add include.path "${XDG_CONFIG_HOME:-$HOME/.config}/git/config"
  git config --file "$settings" --add include.path "${GIT_CONFIG_GLOBAL:-$HOME/.gitconfig}"
  git config --file "$settings" --add safe.directory '*'
  export GIT_CONFIG_GLOBAL="$settings"
}

# Prints the virtual environments that a tool may have made without activating them, one on a line.
inactive_environments() {
  local folder="$PWD"
  while [ -n "$folder" ]; do  # A uv workspace keeps its environment at its top.
    echo "$folder/${UV_PROJECT_ENVIRONMENT:-.venv}"
    folder="${folder%/*}"
  done
  echo "$UV_PROJECT_ENVIRONMENT"  # It may be absolute.
  poetry env info --path 2> /dev/null | tr -d '\r' || true
}

# Sets `prefix` to the words that run a program of the project's environment. Without the input of that name there are
# none, and the environment that has our command is activated instead.
enter_the_environment() {
  read -r -a prefix <<< "$MAREMARK_PREFIX"
  if [ -n "$MAREMARK_PREFIX" ] || command -v maremark > /dev/null; then
    return
  fi
  local environment programs
  while IFS= read -r environment; do
    for programs in "$environment/bin" "$environment/Scripts"; do
      if [ -f "$programs/maremark" ] || [ -f "$programs/maremark.exe" ]; then
        export VIRTUAL_ENV="$environment"
        PATH="$(cd "$programs" && pwd):$PATH"  # `pwd` writes a drive of Windows without a colon.
        return
      fi
    done
  done <<< "$(inactive_environments)"
  fail "pytest-maremark is not on PATH, in .venv or in Poetry's environment. Install it in an earlier step, or set the input prefix."
}

fetch_all_branches() {
  git fetch --quiet --unshallow origin "$(git rev-parse HEAD)" '+refs/heads/*:refs/remotes/origin/*'
}

fetch() {
  if [ "$(git rev-parse --is-shallow-repository)" != true ] || fetch_all_branches; then
    return
  fi
  # The token goes into the environment, so that it is neither stored nor in a list of processes.
  local header="http.${GITHUB_SERVER_URL:-https://github.com}/.extraheader"
  local login
  login=$(printf 'x-access-token:%s' "$MAREMARK_TOKEN" | base64 | tr -d '\n')
  export GIT_CONFIG_COUNT=2
  export GIT_CONFIG_KEY_0="$header" GIT_CONFIG_VALUE_0=""  # An empty value drops any other.
  export GIT_CONFIG_KEY_1="$header" GIT_CONFIG_VALUE_1="AUTHORIZATION: basic $login"
  fetch_all_branches ||
    fail "The gate needs the history, and could not fetch it. Check out with fetch-depth: 0, or give it a token that may read the contents."
}

# Python's output goes out as bytes, since on Windows its text has another encoding and other ends of lines.
SPLIT_THE_ARGUMENTS='
import os, shlex, sys
for word in shlex.split(os.environ["MAREMARK_ARGUMENTS"]):
    sys.stdout.buffer.write(os.fsencode(word) + bytes(1))
'
PRINT_THE_DECISION='
import json, sys
sys.stdout.buffer.write(json.load(sys.stdin.buffer)["decision"].encode())
'

judge() {
  enter_the_environment
  local words="$RUNNER_TEMP/maremark.arguments" arguments=() word
  "${prefix[@]}" python -c "$SPLIT_THE_ARGUMENTS" > "$words"
  while IFS= read -r -d '' word; do
    arguments+=("$word")
  done < "$words"
  "${prefix[@]}" pytest --maremark-against="$MAREMARK_AGAINST" --maremark-ticket="$MAREMARK_TICKETS" \
    --maremark-out="$out" --maremark-report="$out/summary.md" --junitxml="$out/junit.xml" "${arguments[@]}"
}

report() {
  if [ ! -f "$out/decision.json" ]; then
    return
  fi
  enter_the_environment
  "${prefix[@]}" maremark report "$out/patch.jsonl" "$out/report.html" \
    --parent "$out/parent.jsonl" --ticket "$MAREMARK_TICKETS"
  local decision
  decision=$("${prefix[@]}" python -c "$PRINT_THE_DECISION" < "$out/decision.json")
  echo "decision=$decision" >> "$GITHUB_OUTPUT"
}

out="$RUNNER_TEMP/$MAREMARK_ARTIFACT"
trust_the_checkout
"$1"
