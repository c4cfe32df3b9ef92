"""Ten times the work trees, hidden files or mounts cost ten times the work, and not a hundred."""

import resource

import pytest

from git_layouts import make_repository, sh


def work_trees(user, numbers):
    """What `git worktree add --no-checkout` writes, which is much faster without git."""
    data = user.project / ".git"
    head = (data / "refs/heads/main").read_text()
    for number in numbers:
        tree, own = user.project / f"trees/{number}", data / f"worktrees/{number}"
        user.write(tree / ".git", f"gitdir: {own}\n")
        user.write(own / "gitdir", f"{tree}/.git\n")
        user.write(own / "commondir", "../..\n")
        user.write(own / "HEAD", f"ref: refs/heads/{number}/topic\n")
        user.write(data / f"refs/heads/{number}/topic", head)
    assert len(user.git("worktree", "list").splitlines()) == numbers.stop + 1


def files(name):
    def make(user, numbers):
        sh(user, f"seq -f {name} {numbers.start} {numbers.stop - 1} | xargs touch")
    return make


def ro_lines(user, numbers):
    files("%g.txt")(user, numbers)
    user.write("many.conf", "".join(f"ro = {number}.txt\n" for number in range(numbers.stop)))


def cpu_seconds(user, options):
    """The least of three runs, with all their processes. Other load adds little to cpu time."""
    def once():
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        user.run(*options, "true", check=True)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return min(once() for _ in range(3))


@pytest.mark.slow
@pytest.mark.parametrize("make, count, options", [
    pytest.param(work_trees, 50, [], id="work trees"),
    pytest.param(work_trees, 50, ["--git", "rw"], id="work trees, --git rw"),
    pytest.param(files(".env.%g"), 1000, [], id="secrets"),
    pytest.param(files("%g.pem"), 1000, ["--hide", "*.pem", "--git", "rw"], id="--hide"),
    pytest.param(ro_lines, 1000, ["-p", "many.conf"], id="ro lines"),
])
def test_start_up_is_linear(user, make, count, options):
    make_repository(user)
    make(user, range(count))
    small = cpu_seconds(user, options)
    make(user, range(count, 10 * count))
    assert cpu_seconds(user, options) < 20 * small
