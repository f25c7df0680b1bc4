#!/usr/bin/env bash
# How `sessions/`, `remote/` and `expected.jsonl` were made: make.sh JOURNAL
#
# JOURNAL is the command as commit a4615fc builds it, with `--features remote`. The files stand for
# what users have stored, so they are never made again with a later build.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
samples=$here/../../samples
binary=$(realpath "$1")
journal() { "$binary" --dir "$here/sessions" --json "$@"; }
turn() { sed "s/\"turn_id\": *\"/&$1-/" "$samples/session.jsonl"; }
rm -rf "$here/sessions" "$here/remote"
cd / # A new session notes the current directory.

{
  for mode in chain plain; do
    journal append $mode --$mode --segment-cap 4KiB --title "A $mode session" "$samples/session.jsonl"
    # Enough pushes and snapshots for the remote to have an index page.
    for fold in applied summary transcript summary transcript; do
      journal checkpoint $mode --fold $fold
      journal push $mode "file://$here/remote"
      turn "$fold$(journal read $mode | wc -l)" | tail -n 5 | journal append $mode
    done
    journal push $mode "file://$here/remote"

    journal append $mode-torn --$mode "$samples/session.jsonl"
    journal checkpoint $mode-torn --tip-only
    journal append $mode-torn "$samples/interrupted.jsonl"
    printf '{"family":"loop","id":17,"payl' >>"$here/sessions/$mode-torn/journal/000001.jsonl"
  done
  journal fork chain forked --at 22
  journal fork chain redacted --redact '\w+\.rs'
  journal salvage chain-torn salvaged

  journal append external "$samples/session.jsonl"
  echo '{"files":3,"notes":["b","a"],"ratio":0.5}' | journal checkpoint external --state - --tip 13
  turn again | journal append external
  journal push external "file://$here/remote"

  for tool in claude codex pi; do
    journal import $tool-whole "$samples/$tool.jsonl"
    head -n $(($(wc -l <"$samples/$tool.jsonl") / 2)) "$samples/$tool.jsonl" | journal import $tool-half
  done

  for input in "$here"/inputs/raxol-*.jsonl; do
    session=$(basename "$input" .jsonl)
    journal append "$session" "$input"
    # Only a turn that is open keeps the first try from writing one.
    journal checkpoint "$session" || { journal resume "$session" --close && journal checkpoint "$session"; }
  done
} >/dev/null

for session in $(ls "$here/sessions"); do
  states=$(for fold in applied summary transcript; do
    echo "\"$fold\":$(journal restore "$session" --full --fold $fold 2>/dev/null)"
  done | paste -sd,)
  echo "{\"session\":\"$session\",\"status\":$(journal status "$session"),\"resume\":$(journal resume "$session"),\"full\":{$states}}"
done >"$here/expected.jsonl"
