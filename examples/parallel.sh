#!/bin/sh
# Runs each line of standard input in a sandbox of its own, and prints the results in that order.
# Arguments go to GNU parallel: -j 8, or -S one,two --workdir project for other machines.
exec parallel --will-cite --keep-order "$@" hutch run -p agent --discard --json -c {}
