#!/bin/sh
# Usage: limit-threads.sh COUNT COMMAND...
# Runs a test of a binding in a process that Linux allows about COUNT threads.
set -eu
count=$1
shift

# The limit does not bind root, so root becomes a user who has no other process and can still
# reach the checkout. Anyone else's limit also counts the threads that they already have.
if [ "$(id -u)" = 0 ]; then
	exec prlimit --nproc="$count" setpriv --reuid=$((50000 + $$ % 10000)) --securebits=+no_setuid_fixup \
		--inh-caps=-all,+dac_override --ambient-caps=+dac_override "$@"
fi
exec prlimit --nproc=$((count + $(ps -L -U "$(id -u)" -o lwp= | wc -l))) "$@"
