#!/bin/sh
# Reads lines of "name version folder" and prints each folder's licence files.
set -eu
while read -r name version folder; do
  printf '\n======== %s %s ========\n\n' "$name" "$version"
  find "$folder" -maxdepth 1 -type f \( -iname 'licen[cs]e*' -o -iname 'copying*' -o -iname 'notice*' \) -exec cat {} + \
    | grep '' || { echo "$name has no licence file" >&2; exit 1; }
done
