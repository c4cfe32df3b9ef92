"""Under cgroup v2, a user who has a systemd stays in the cgroup that Slurm gave the job."""

from .callers import CGROUPS, login

JOB = """
job={cgroups}/{name}.scope/job_1/step_batch/user/task_0
mkdir -p $job
(echo 0 > $job/cgroup.procs; cd ~alice/work
 exec setpriv --reuid alice --regid alice --clear-groups env HOME=$PWD/.. hutch run --json true)
rmdir $job ${{job%/*}} ${{job%/*/*}} ${{job%/*/*/*}} ${{job%/*/*/*/*}}
"""


def test_a_job_asks_for_no_scope(machine):
    login(machine).shell("hutch run --limits-by cgroup true")
    assert '"memory": "cgroup2"' in machine.sh(JOB.format(cgroups=CGROUPS, name="other"))
    assert '"memory": "watch"' in machine.sh(JOB.format(cgroups=CGROUPS, name="slurmstepd"))
