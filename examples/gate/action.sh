#!/usr/bin/env bash
# The one step of action.yml. It builds Plimsoll from the action's own checkout, unless it is on PATH already.
set -euo pipefail

if ! command -v plimsoll >/dev/null; then
  cargo install --quiet --locked --path "$GITHUB_ACTION_PATH/crates/plimsoll" --root "$RUNNER_TEMP/plimsoll"
  PATH="$RUNNER_TEMP/plimsoll/bin:$PATH"
fi

arguments=(diff --recursive "--head=$HEAD_MANIFESTS")
if [ -n "$BASE_MANIFESTS" ]; then arguments+=("--base=$BASE_MANIFESTS"); fi
if [ -n "$CLUSTER" ]; then arguments+=("--filename=$CLUSTER"); else arguments+=(--live); fi
while IFS= read -r argument; do
  if [ -n "$argument" ]; then arguments+=("$argument"); fi
done <<<"$MORE_ARGUMENTS"

# The second run gives the verdict, and repeats any error.
plimsoll "${arguments[@]}" -o markdown >>"$GITHUB_STEP_SUMMARY" 2>/dev/null || true
plimsoll "${arguments[@]}" -o github
