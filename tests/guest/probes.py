"""Python programs that lean on a limit. Each ends by itself if the limit is missing."""

# It keeps the memory for longer than `watch` ever pauses.
ALLOCATE = "import time; kept = b'x' * (900 << 20); time.sleep(3); del kept"

# The parent allocates nothing, and would exit with 0 if it outlived its child.
ALLOCATE_IN_A_CHILD = """
import os, time
if os.fork() == 0:
    b'x' * (900 << 20)
time.sleep(20)
"""

COUNT_FORKS = """
import os, signal
for forks in range(100):
    try:
        if os.fork() == 0:
            signal.pause()
    except BlockingIOError:
        break
print(forks)
"""

# Prints the share of a cpu that two busy processes got between them.
SPIN = """
import os, time
start, before = time.monotonic(), sum(os.times()[:4])
child = os.fork()
while time.monotonic() < start + 3:
    pass
if child:
    os.wait()
    print((sum(os.times()[:4]) - before) / (time.monotonic() - start))
"""

# Shell text. `hold OPTION...` starts a sandbox that waits, and sets $run to hutch's process id and
# $leaf to the folder of the sandbox's cgroup. `release` lets it exit.
HOLD = """
hold() {
    rm -f held; mkfifo held
    hutch run "$@" sh -c 'echo >held; read x <held' & run=$!
    read -r _ <held
    leaf=/sys/fs/cgroup$(cut -d: -f3 "/proc/$(pgrep -P $run -n)/cgroup")
    [[ $leaf = */hutch-run-* ]]
}
release() { echo >held; wait $run; }
"""
