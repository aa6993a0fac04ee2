#!/bin/sh
# Starts the real command of this name, with its input and output led through named pipes.
bin=${0%/*}
PATH=$(printf '%s\n' "$PATH" | tr : '\n' | grep -vxF "$bin" | paste -sd : -)
pipes=$(mktemp -d "$bin/../servers/XXXXXX") || exit
mkfifo "$pipes/from-program" "$pipes/to-server" "$pipes/from-server" "$pipes/to-program" || exit

# A background job would otherwise read from /dev/null.
exec 3<&0
cat <&3 >"$pipes/from-program" &
input=$!
cat "$pipes/to-program" 3<&- &
output=$!
"${0##*/}" "$@" <"$pipes/to-server" >"$pipes/from-server" 3<&-
status=$?
kill "$input" 2>/dev/null
wait "$output"
exit "$status"
