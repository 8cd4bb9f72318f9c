#!/bin/sh
# Starts Triton, whose command line follows as arguments.

# Triton crashes on a form body, which plain `curl -d` sends, of over half a thread's stack.
# shellcheck disable=SC3045  # dash, bash and BusyBox all have these flags
ulimit -S -s 163840 2>/dev/null || ulimit -S -s "$(ulimit -H -s)"

# Restricted routes need this key. Unless you set it, nobody knows it.
key=${TRITONGEN_ADMIN_KEY:-$(od -An -N16 -tx1 /dev/urandom | tr -d ' \n')}
for word; do
  shift
  case $word in *:admin-key=) word=$word${key:?} ;; esac
  set -- "$@" "$word"
done

# A container waits for its running requests before Triton gets the signal to stop.
[ "${TRITONGEN_DRAIN-}" ] || exec "$@"
"$@" &
server=$!
trap 'eval "$TRITONGEN_DRAIN"; kill $server; wait $server; exit $?' TERM INT
wait $server
