"""The life of a cgroup v2 leaf, and what it holds."""

import pytest

from . import probes
from .callers import CGROUPS, Caller, desktop, leaves, login
from .probes import HOLD


def test_the_leaf_holds_what_was_asked(machine):
    shown = desktop(machine).shell(HOLD + """
        hold --memory 300M --cpus 1.5
        (cd "$leaf" && cat memory.max memory.swap.max memory.oom.group cpu.max)
        release
    """)
    assert shown.stdout.splitlines() == [str(300 << 20), "0", "1", "150000 100000"]


def test_init_is_born_in_the_leaf(machine):
    trace = desktop(machine).shell("strace -f -e trace=clone3,openat hutch run true").stderr
    assert "CLONE_INTO_CGROUP" in trace
    assert '"cgroup.procs"' not in trace


def test_without_clone3_init_moves_in(machine):
    caller = desktop(machine).through("/usr/local/bin/filtered", "clone3")
    result = caller.python(probes.COUNT_FORKS, "--pids", "5")
    assert (result["stdout"], result["limits_by"]["pids"]) == ("4\n", "cgroup2")


def test_a_child_that_goes_over_ends_the_whole_sandbox(machine):
    result = desktop(machine).python(probes.ALLOCATE_IN_A_CHILD, "--memory", "64M")
    assert result["status"] == "out_of_memory"


def test_a_process_that_the_kernel_spares_is_ended_too(machine):
    caller = Caller(machine, "root", ["OOMScoreAdjust=-1000"])
    result = caller.python(probes.ALLOCATE, "--memory", "64M", "--timeout", "60")
    assert result["status"] == "out_of_memory"


def test_swap_is_no_way_round_the_limit(machine):
    machine.sh("fallocate -l 256M /swap; chmod 600 /swap; mkswap /swap; swapon /swap")
    try:
        allocate = "b'x' * (100 << 20)"
        desktop(machine, "MemoryMax=64M").shell(f'python3 -S -c "{allocate}"')
        assert desktop(machine).python(allocate, "--memory", "64M")["status"] == "out_of_memory"
    finally:
        machine.sh("swapoff /swap; rm /swap")


@pytest.mark.parametrize("place", ["desktop", "root"])
def test_the_command_cannot_raise_its_limit(caller):
    shown = caller.shell(HOLD + f"""
        hold --pids 9
        echo 20 >"$leaf/pids.max"
        release
        hutch run --pids 9 -c 'echo 20 >{CGROUPS}/pids.max; cat {CGROUPS}/pids.max'
    """)
    assert shown.stdout == "10\n"  # with init


def test_the_cpu_limit_outlasts_a_reload_of_systemd(machine):
    shown = desktop(machine).shell(HOLD + """
        hold --cpus 0.5
        systemctl --user daemon-reload
        systemd-run --user --scope --quiet -p CPUWeight=50 true
        systemd-run --user --scope --quiet true
        cat "$leaf/cpu.max"
        release
    """)
    assert shown.stdout == "50000 100000\n"


def test_leaves_are_listed_while_other_cgroups_come_and_go(machine):
    top = f"{CGROUPS}/churn"
    churn = f"cd {top}; while :; do mkdir -p a/b c/d; rmdir a/b a c/d c; done"
    machine.sh(f"mkdir -p {top}/hutch-run-0; systemd-run --unit churn sh -c '{churn}'")
    try:
        assert [leaves(machine) for _ in range(10)] == [[f"{top}/hutch-run-0/"]] * 10
    finally:
        machine.sh(f"systemctl stop churn; find {top} -depth -type d -delete")


def test_the_leaf_is_removed_however_the_run_ends(machine):
    desktop(machine).shell(HOLD + """
        hutch run true
        hutch run no-such-program || [ $? = 127 ]
        hutch run --chdir /no/such/folder true || [ $? = 125 ]
        hutch run -c 'sleep 60 & kill -KILL $$' || [ $? = 137 ]
        hold
        kill -TERM $run
        wait $run || [ $? = 143 ]
        [ ! -e "$leaf" ]
    """)
    assert leaves(machine) == []


@pytest.mark.parametrize("place", ["desktop", "hutch-scope", "root"])
def test_a_later_run_sweeps_a_killed_hutchs_leaf_and_no_live_one(machine, caller):
    caller.shell(HOLD + """
        mkdir -p other && cd other && hold && cd ..
        live=$leaf living=$run
        hold
        kill -KILL $run
        timeout 30 sh -c "until grep -q 'populated 0' $leaf/cgroup.events; do sleep 0.1; done"
        [ -d "$leaf" ]
        hutch run true
        [ ! -e "$leaf" ]
        grep 'populated 1' "$live/cgroup.events"
        cd other && run=$living && release
    """)
    assert leaves(machine) == []


def test_a_killed_hutchs_scope_goes_with_its_leaf(machine):
    login(machine).shell(HOLD + """
        hold
        kill -KILL $run
        timeout 30 sh -c "while [ -e $(dirname "$leaf") ]; do sleep 0.1; done"
    """)


@pytest.mark.parametrize("place", ["delegated-service", "desktop"])
def test_runs_that_start_together_all_get_a_leaf(machine, caller):
    shown = caller.shell("""
        for i in $(seq 8); do hutch run --limits-by cgroup --cpus 1 echo ran & done; wait
    """)
    assert shown.stdout == "ran\n" * 8, shown.stderr
    assert leaves(machine) == []


def test_in_a_shell_the_command_that_goes_over_dies_alone(machine):
    done = desktop(machine).shell("""
        hutch shell --limits-by cgroup --memory 64M <<'END'
sleep 60 &
python3 -S -c 'b"x" * (200 << 20)'; echo $?
sleep 1; kill $! && echo alive
END
    """)
    assert done.stdout == "137\nalive\n" and "largest process was killed" in done.stderr


def test_a_nested_command_cannot_raise_its_limit(machine):
    script = "mount -t cgroup2 none /tmp; cd /tmp; echo 20 >pids.max; mkdir child; cat pids.max"
    result = desktop(machine).result("--nesting", "yes", "--pids", "9", "unshare", "-UrmC", "sh",
                                     "-c", script)
    assert (result["stdout"], result["limits_by"]["pids"]) == ("10\n", "cgroup2"), result
    assert leaves(machine) == []

    machine.sh(f"mount --options-mode ignore -o remount,memory_recursiveprot {CGROUPS}")
    try:
        unprotected = desktop(machine).result("--nesting", "yes", "true")
    finally:
        machine.sh(f"mount -o remount,nsdelegate {CGROUPS}")
    assert unprotected["limits_by"]["memory"] == "watch"
