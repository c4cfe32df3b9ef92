"""hutch draft apply: parts, conflicts and interruptions."""

import os
import re

import pytest

from drafting import Draft, both_methods, commit_all, drafts, snapshot


@both_methods
def test_some_paths_now_and_the_rest_later(user, method):
    user.shell("mkdir d; echo 1 | tee d/a d/b c")
    commit_all(user)
    draft = Draft(user, method)
    draft.run("echo 2 > d/a; rm d/b; echo 2 > c; mkdir e; touch e/f e/g")
    done = draft.hutch("apply", ".", "../e/f", cwd="d", check=True)
    assert "applied 3 changes; draft fix still has 2" in done.stderr
    assert draft.changes() == {"c": "modified", "e/g": "added"}

    user.shell("echo 3 | tee d/a d/b e/f")
    assert draft.run("cat d/a d/b e/f c; echo 4 > d/a").stdout == "3\n3\n3\n2\n"
    assert draft.apply()["applied"] == ["c", "d/a", "e/g"]
    assert not drafts(user)


START = "mkdir d; echo 1 | tee a d/f; mkdir ../spare; echo other > ../spare/f"
CLASHES = {
    "both edit": ("echo 2 > a", "echo 3 > a", "a"),
    "the host hides its edit's time": ("echo 2 > a", "cp -p a ../t; echo 3 > a; touch -r ../t a",
                                       "a"),
    "the host changes the mode": ("echo 2 > a", "chmod +x a", "a"),
    "the host deletes": ("echo 2 > a", "rm a", "a"),
    "the host deletes what sed replaced": ("sed -i s/1/2/ a", "rm a", "a"),
    "the draft deletes": ("rm a", "echo 3 > a", "a"),
    "both create": ("echo 2 > n", "echo 3 > n", "n"),
    "both create in a new directory": ("mkdir e; echo 2 > e/n", "mkdir e; echo 3 > e/n", "e/n"),
    "an edit in a deleted directory": ("rm -r d", "echo 3 > d/f", "d/f"),
    "a new file in a deleted directory": ("rm -r d", "echo 3 > d/n", "d/n"),
    "old files move into a deleted directory": ("rm -r d", "mv ../spare d", "d/spare/f"),
    "the host swaps a directory": ("echo 2 > d/f", "mv d ../d; mv ../spare d", "d/f"),
    "the host deletes a directory": ("echo 2 > d/n", "rm -r d", "d"),
}


@both_methods
@pytest.mark.parametrize("when", ["during", "after"])
@pytest.mark.parametrize("clash", CLASHES)
def test_a_conflict_is_named_and_changes_nothing(user, method, clash, when):
    in_draft, on_host, path = CLASHES[clash]
    user.shell(START)
    draft = Draft(user, method)
    with draft.running("touch innocent; " + in_draft):
        if when == "during":
            user.shell(on_host)
    if when == "after":
        user.shell(on_host)
    draft.run("true")

    before = snapshot(user.project)
    assert f"# conflict: {path} " in draft.patch()
    done = draft.hutch("apply")
    assert done.returncode == 1 and f"conflict: {path}\n" in done.stderr
    assert snapshot(user.project) == before
    assert draft.apply("innocent")["applied"] == ["innocent"]
    assert path in draft.apply(code=1)["conflicts"]
    forced = draft.apply("--force")
    assert path in forced["kept" if "into a deleted" in clash or "new file in" in clash
                          else "applied"]
    assert not drafts(user)


@both_methods
def test_what_counts_is_the_run_that_first_changed_the_path(user, method):
    user.shell("echo 1 | tee early late")
    draft = Draft(user, method)
    draft.run("sed -i s/1/2/ early")
    user.shell("echo 3 | tee early late")
    draft.run("sed -i 's/$/ again/' early late")
    assert draft.apply(code=1)["conflicts"] == ["early"]
    draft.apply("late")
    assert (user.project / "late").read_text() == "3 again\n"


@both_methods
def test_these_are_no_conflicts(user, method):
    user.shell("mkdir d; echo 1 | tee touched same gone d/a d/b moved")
    draft = Draft(user, method)
    with draft.running("echo 2 | tee touched same d/a d/new; rm gone; mv moved there; mkdir e"):
        user.shell("echo 3 | tee d/b d/other beside")
    user.shell("touch touched; echo 2 > same; rm gone; mkdir e; echo 3 > e/host")
    assert draft.apply()["applied"] == ["d/a", "d/new", "moved", "there", "touched"]
    assert user.shell("cat d/b d/other e/host").stdout == "3\n3\n3\n"


@pytest.mark.parametrize("init", ["", "git update-index --index-version 4",
                                  "rm -rf .git; git init -q --object-format=sha256; git add ."])
def test_git_status_is_no_conflict_with_the_index_and_staging_is(user, init):
    user.shell("mkdir d; echo 1 | tee a b d/c d/cd")
    commit_all(user)
    user.shell(init)
    Draft(user).run("echo 2 > a; git add a", "--git", "rw")
    refresh = "cp .git/index ..; touch -d @$RANDOM b; git status; ! cmp .git/index ../index"
    user.shell(refresh)
    Draft(user).apply()
    user.shell(refresh)
    user.hutch("draft", "undo", check=True)
    user.git("update-index", "--chmod=+x", "d/cd")
    assert Draft(user).apply(code=1)["conflicts"] == [".git/index"]


def test_a_write_just_before_the_run_is_no_conflict(user):
    user.shell("""for i in $(seq 20); do echo $i > a; $HUTCH_BIN run --draft fix sh -c 'echo >> a'
               $HUTCH_BIN draft apply fix || exit; done""")
    assert (user.project / "a").read_text() == "20\n\n"


def test_of_two_drafts_that_change_one_file_only_one_is_applied(user):
    user.write("a", "0\n")
    for name in "12":
        Draft(user, name=name).run(f"echo {name} > a")
    out = user.shell("for n in 1 2; do $HUTCH_BIN draft apply $n && echo $n & done; wait").stdout
    assert out == (user.project / "a").read_text() and len(drafts(user)) == 1


@both_methods
@pytest.mark.parametrize("when", ["during", "after"])
def test_merge_takes_edits_that_do_not_overlap(user, method, when):
    user.shell("seq 20 | tee a clash; seq 30 50 > old; printf '1\\0' > binary")
    commit_all(user)
    draft = Draft(user, method)
    on_host = "sed -i s/^18$/host/ a; sed -i s/^48$/host/ old; echo 3 >> clash; echo 3 >> binary"
    with draft.running("sed -i s/^2$/draft/ a; mv old new; echo 2 >> clash; echo 2 >> binary"):
        user.shell(on_host if when == "during" else "")
    user.shell(on_host if when == "after" else "")
    before = snapshot(user.project)
    assert "try --merge" in draft.apply(code=1)["error"]
    assert draft.apply("--merge", code=1)["conflicts"] == ["binary", "clash"]
    assert snapshot(user.project) == before
    assert draft.apply("--merge", "a", "old")["merged"] == ["a", "new"]
    assert user.shell("grep -n '[a-z]' a new; test ! -e old").stdout == (
        "a:2:draft\na:18:host\nnew:19:host\n")
    assert set(draft.changes()) == {"binary", "clash"}


@both_methods
def test_merge_needs_no_repository_and_keeps_both_sides_modes(user, method):
    user.shell("seq 20 > a")
    draft = Draft(user, method)
    draft.run("sed -i /^2$/d a")
    user.shell("echo host >> a; chmod +x a")
    assert "merged: a\n" in draft.hutch("apply", "--merge", check=True).stderr
    assert user.shell("test -x a; sed -n '2p;$p' a").stdout == "3\nhost\n" and not drafts(user)


def test_merge_never_takes_the_hosts_own_commit_for_the_original(user):
    user.shell("seq 20 > a")
    commit_all(user)
    with Draft(user).running("sed -i s/^2$/draft/ a"):
        user.shell("echo one >> a; git commit -qam Host; echo two >> a")
    assert "against the last commit" in Draft(user).hutch("apply", "--merge").stderr
    assert user.shell("grep '[a-z]' a").stdout == "draft\none\ntwo\n"


@both_methods
def test_closed_files_and_directories_are_carried_as_they_are(user, method):
    user.shell("mkdir ro; echo 1 > ro/a; chmod 555 ro")
    draft = Draft(user, method)
    draft.run("echo 2 > ro/a; mkdir shut; echo 3 > shut/b; chmod 0 shut/b shut")
    draft.run("test $(stat -c %a shut) = 0")
    assert "+3" in draft.patch()
    draft.apply()
    assert snapshot(user.project) == {
        "ro": ("dr-xr-xr-x", None), "ro/a": ("-rw-r--r--", b"2\n"),
        "shut": ("d---------", None), "shut/b": ("----------", b"3\n")}


@both_methods
@pytest.mark.parametrize("folder", ["new", "."])
def test_a_draft_with_a_read_only_directory_can_be_copied_and_applied_in_part(user, method, folder):
    draft = Draft(user, method)
    draft.run(f"mkdir new; touch a new/f; chmod 555 {folder}")
    draft.hutch("copy", "mark", check=True)
    assert draft.apply("new")["applied"] == ["new/f"]
    assert draft.changes() == Draft(user, name="mark").changes() == {"a": "added"}


def test_a_directory_keeps_its_ignored_files(user):
    user.shell("echo '*.o' > .gitignore; mkdir d e; touch d/a.c d/a.o e/a.o")
    draft = Draft(user)
    draft.run("rm -r d e; touch e")
    assert "e/a.o stays in it; add --ignored" in draft.apply(code=125)["error"]
    draft.apply("d")
    assert os.listdir(user.project / "d") == ["a.o"]
    assert draft.apply("--ignored")["dropped"]
    assert sorted(snapshot(user.project)) == [".gitignore", "e"]


BEFORE = """chmod -R u+w .; find . -mindepth 1 -delete; mkdir gone to-file; seq 9 | tee edit to-dir
    seq 5 > gone/a; ln gone/a gone/b; seq 3 > to-file/a"""
AFTER = """seq 99 > edit; rm -r gone to-file to-dir; seq 7 > to-file; mkdir to-dir; seq 8 > to-dir/a
    ln -s edit link; chmod 555 to-dir"""
FORGET = "cd ~/.local/state/hutch; chmod -R u+rwX workspaces; rm -rf workspaces/*/drafts/*"
STEPS = "sendfile,fdatasync,fchmod,mkdirat,symlinkat,linkat,renameat,renameat2,unlinkat,write"


@pytest.mark.slow
@pytest.mark.parametrize("method, fault", [("overlay", "signal=KILL"), ("copy", "error=ENOSPC")])
def test_a_fault_at_any_step_leaves_whole_files_and_a_second_apply_finishes(user, method, fault):
    draft = Draft(user, method)
    user.shell(f"{BEFORE}; {AFTER}")
    after = snapshot(user.project)

    def attempt(*options):
        user.shell(BEFORE)
        before = snapshot(user.project)
        draft.run(AFTER)
        return before, user.outside("strace", "-y", *options, user.binary, "draft", "apply", "fix",
                                    env={"TMPDIR": user.base}).stderr

    # The first apply of all makes folders in the store, which would upset the count.
    attempt("-e", "trace=none")
    user.shell(FORGET)

    # Every call that writes to the workspace, and the first few that drop the draft.
    calls = re.findall(r"^(\w+)\((.*)", attempt("-e", f"trace={STEPS}")[1], re.MULTILINE)
    last = max(i for i, (_, words) in enumerate(calls) if str(user.project) in words)
    steps = [(name, [call[0] for call in calls[:i + 1]].count(name))
             for i, (name, words) in enumerate(calls[:last + 4])
             if str(user.project) in words or "/drafts/" in words]
    assert len(steps) > 20
    user.shell(FORGET)

    for name, nth in steps:
        before, trace = attempt("-e", f"trace={name}", "-e", f"inject={name}:{fault}:when={nth}")
        assert "killed by SIGKILL" in trace or "(INJECTED)" in trace, (name, nth)
        for path, (mode, content) in snapshot(user.project).items():
            whole = [tree[path][1] for tree in (before, after) if path in tree]
            assert content in whole or (path.endswith(".hutch-apply") and "KILL" in fault)
        again = draft.hutch("apply")
        assert again.returncode == 0 or "no draft named" in again.stderr, (name, nth, again)
        assert snapshot(user.project) == after, (name, nth)
        while (undone := user.hutch("draft", "undo")).returncode == 0:
            pass
        assert snapshot(user.project) == before, (name, nth, undone.stderr)
        user.shell(FORGET)


def test_a_disk_that_really_fills(user):
    script = """mount -t tmpfs -o size=1m none .; cd "$PWD"; echo old | tee a b c >/dev/null
        $HUTCH_BIN run --draft fix -c 'echo new | tee a c >/dev/null; head -c 600K /dev/zero > b'
        head -c 600K /dev/zero > filler; $HUTCH_BIN draft apply fix 2>&1; cat a b c; ls -A | xargs
        rm filler; $HUTCH_BIN draft apply -q fix; cat c; wc -c < b"""
    out = user.outside("unshare", "-Urm", "sh", "-c", script, check=True,
                       env={"HUTCH_BIN": user.binary}).stdout.splitlines()
    assert "cannot write b: No space left on device" in out[0]
    assert out[1:] == ["new", "old", "old", "a b c filler", "new", "614400"]


@both_methods
def test_an_applied_deletion_is_no_conflict_when_the_draft_makes_the_file_again(user, method):
    user.shell("mkdir d; touch d/a d/b")
    draft = Draft(user, method)
    draft.run("rm -r d")
    draft.apply("d/a")
    draft.run("mkdir d; echo again > d/a")
    assert draft.apply()["applied"] == ["d/a", "d/b"]


@pytest.mark.parametrize("over", [0, 1])
def test_merge_takes_files_of_up_to_4m(user, over):
    middle = b"1\n2\n" + b"x" * ((4 << 20) - 13 + over) + b"\n3\n4\n"
    user.write("f", b"a\n" + middle + b"z\n")
    Draft(user).run("sed -i 1s/a/A/ f")
    user.shell("sed -i '$s/z/Z/' f")
    assert Draft(user).apply("--merge", code=over)["conflicts"] == ["f"] * over
    assert (user.project / "f").read_bytes() == (b"a\n" if over else b"A\n") + middle + b"Z\n"
