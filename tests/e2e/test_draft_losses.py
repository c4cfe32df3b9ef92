"""Apply destroys nothing that exists nowhere else, and what it replaces can be had back."""

import json
import os
import re
import subprocess
import time

import pytest

from drafting import Draft, both_methods, commit_all, drafts, snapshot
from harness import wait_until


def undo(user, *words, code=0):
    done = user.hutch("draft", "undo", "--json", *words)
    assert done.returncode == code, done
    return json.loads(done.stdout)


def records(user):
    listed = json.loads(user.hutch("draft", "list", "--json").stdout)
    return [record["name"] for record in listed["undo"]]


@pytest.mark.parametrize("stores", [("state", "state"), ("one", "two")])
def test_applies_in_overlapping_workspaces_do_not_mix_their_files(user, stores):
    user.shell(f"""mkdir sub; A="env XDG_STATE_HOME=$HOME/{stores[0]} $HUTCH_BIN"
        B="env XDG_STATE_HOME=$HOME/{stores[1]} $HUTCH_BIN"
        $A run --draft A -c 'for i in $(seq 25); do echo A$i > sub/A$i; done'
        $B run --draft B --workspace sub -c 'for i in $(seq 25); do echo B$i > B$i; done'
        $A draft apply A & $B draft apply B --workspace sub && wait $!""")
    files = {path.name: path.read_text() for path in (user.project / "sub").iterdir()}
    assert files == {f"{side}{i}": f"{side}{i}\n" for side in "AB" for i in range(1, 26)}


@both_methods
def test_no_name_is_reserved(user, method):
    user.shell("mkdir -p d .hutch-apply; echo 1 > .hutch-apply/mine; echo 2 > d/f")
    draft = Draft(user, method)
    draft.run("touch a; mv d/f d/.hutch-apply")
    assert draft.apply()["dropped"]
    assert user.shell("cat .hutch-apply/mine d/.hutch-apply").stdout == "1\n2\n"


@both_methods
@pytest.mark.parametrize("script", ["mv notes out/kept", "cp notes out/kept; rm notes",
                                    "mv notes out/kept; echo more >> out/kept",
                                    "mv notes out/kept; echo new > notes"])
def test_a_file_that_moves_to_an_ignored_place_arrives(user, method, script):
    user.shell("echo out/ > .gitignore; seq 50 > notes")
    draft = Draft(user, method)
    draft.run("mkdir out; echo built > out/junk; " + script)
    assert draft.apply()["ignored"] == 1
    draft.hutch("discard", check=True)
    assert user.shell("ls out; head -50 out/kept | wc -l").stdout == "kept\n50\n"


@both_methods
def test_the_halves_of_a_move_come_or_stay_together(user, method):
    user.shell("mkdir d; seq 9 > a; seq 20 30 > b; echo 1 > one; echo 2 > two; echo run > script")
    draft = Draft(user, method)
    draft.run("mv a b d; mv one t; mv two one; mv t two; mv script .envrc")
    assert draft.apply("a")["applied"] == ["a", "d/a"]
    assert draft.apply("d/b")["applied"] == ["b", "d/b"]
    assert draft.apply("one")["applied"] == ["one", "two"]
    assert "left until what is held back is applied too: script" in draft.hutch("apply").stderr
    assert (user.project / "script").exists()
    assert draft.apply(".envrc")["applied"] == [".envrc", "script"]


@pytest.fixture(params=["same file system", "another"])
def shell(user, request):
    """Runs a script with $H as hutch, whose store may be on a tmpfs."""
    def run(script):
        script = f'set -e; H="{user.binary}"; {script}'
        if request.param == "another":
            return user.outside("unshare", "-Urm", "bash", "-c", "mkdir -p ~/.local/state; "
                                f"mount -t tmpfs none ~/.local/state; {script}", check=True).stdout
        return user.shell(script).stdout
    return run


@pytest.mark.parametrize("on_host, code", [("mv x x.bak; mv y x; touch x/other", 1),
                                           ("touch other x/other x/z/other", 0)])
@pytest.mark.parametrize("top", [".", "node_modules/unsearched"])
def test_a_swapped_directory_is_a_conflict_and_a_busy_one_is_not(user, shell, on_host, code, top):
    out = shell(f"""git init -q; mkdir -p {top}; cd {top}; mkdir -p x/z y/z
        echo x | tee x/f x/z/f; echo y | tee y/f y/z/f
        coproc $H run --draft d -c 'echo d >> x/f; sed -i s/x/e/ x/z/f; echo; read _'
        read -u ${{COPROC[0]}}; {on_host}; echo >&${{COPROC[1]}}; wait
        $H draft apply d 2>&1 && echo 0 || echo $?; cat x/f x/z/f""")
    assert out.endswith("\n1\ny\ny\n" if code else "\n0\nx\nd\ne\n")
    assert out.count("conflict: ") == 2 * code


def test_a_moved_directory_is_not_taken_for_a_swapped_one(user):
    user.shell("mkdir pkg; seq 9 > pkg/a; seq 20 40 > pkg/b; sleep 0.05")
    with Draft(user, "overlay").running("mv pkg lib"):
        user.shell("touch other pkg/.b.swp; rm pkg/.b.swp")
    assert Draft(user).apply()["dropped"]
    assert sorted(snapshot(user.project)) == ["lib", "lib/a", "lib/b", "other"]


@both_methods
def test_a_swapped_workspace_is_a_conflict(user, method):
    user.shell("mkdir ../other; echo mine > f; echo other > ../other/f")
    with Draft(user, method).running("echo d >> f"):
        user.shell("cd; mv project old; mv other project")
    assert Draft(user).apply(code=1)["conflicts"] == ["f"]


@both_methods
def test_a_chmod_during_the_run_is_not_reverted(user, method):
    user.shell("mkdir d")
    draft = Draft(user, method)
    with draft.running("touch d/a"):
        user.shell("chmod 700 d; touch d/b")
    draft.hutch("apply")
    assert snapshot(user.project)["d"][0] == "drwx------"


@both_methods
def test_no_apply_deletes_or_replaces_a_git_object(user, method):
    user.write("a", "1\n")
    commit_all(user)
    blob = user.git("rev-parse", "HEAD:a").strip()
    draft = Draft(user, method)
    draft.run(f"git gc -q; mkdir .git/objects/{blob[:2]}; "
              f"echo forged > .git/objects/{blob[:2]}/{blob[2:]}", "--git", "rw")
    user.shell("git switch -qc new; for i in $(seq 300); do echo $i > f$i; done; git add .; "
               "git commit -qm New")
    objects = snapshot(user.project / ".git/objects")
    draft.apply("--force")
    assert objects.items() <= snapshot(user.project / ".git/objects").items()
    user.git("fsck")
    assert user.git("log", "--format=%s", "new", "main") == "New\nStart\n"


def test_a_branch_is_not_taken_for_gits_objects(user):
    user.write("a")
    commit_all(user)
    user.shell("git switch -qc objects/new; git branch old/objects/x")
    Draft(user).run("git commit -q --allow-empty -m Second; git branch -d old/objects/x",
                    "--git", "rw")
    assert Draft(user).apply()["dropped"]
    assert user.git("branch", "--format=%(refname:short) %(subject)") == (
        "main Start\nobjects/new Second\n")


@both_methods
def test_gits_data_is_applied_as_a_whole(user, method):
    user.write("a")
    commit_all(user)
    draft = Draft(user, method)
    draft.run("git commit -q --allow-empty -m Second; git pack-refs --all", "--git", "rw")
    assert "these refs change: .git/packed-refs .git/refs/heads/main" in draft.patch()
    draft.apply(".git/refs")
    assert user.git("log", "--format=%s") == "Second\nStart\n"


@both_methods
def test_a_repository_is_deleted_only_when_named(user, method):
    user.write("a")
    commit_all(user)
    before, draft = snapshot(user.project), Draft(user, method)
    draft.run("rm -rf .git || true", "--git", "rw")
    assert ".git" in draft.apply("--force")["held"]
    assert snapshot(user.project) == before


@both_methods
@pytest.mark.parametrize("when", ["during", "after"])
def test_no_apply_deletes_a_file_that_the_draft_never_saw(user, method, when):
    user.shell("mkdir d e; echo old | tee d/old d/edited e/old")
    draft, on_host = Draft(user, method), "echo new | tee d/new e/new; echo more >> d/edited"
    with draft.running("rm -r d e; touch e"):
        user.shell(on_host if when == "during" else "")
    user.shell(on_host if when == "after" else "")
    assert "the draft never saw e/new" in draft.apply("--force", code=125)["error"]
    assert draft.apply("--force", "d")["kept"] == ["d/new"]
    assert sorted(snapshot(user.project)) == ["d", "d/new", "e", "e/new", "e/old"]


def test_a_save_at_the_last_moment_is_not_overwritten(user):
    user.write("a", "old\n")
    Draft(user).run("echo draft > a")
    with user.start("strace", "-o", "/dev/null", "-e", "inject=renameat2:delay_enter=500000:when=1",
                    user.binary, "draft", "apply", "fix", stderr=subprocess.PIPE) as apply:
        wait_until(lambda: (user.project / "a").stat().st_nlink == 2)
        user.write("saved", "host\n").rename(user.project / "a")
        assert b"changed while" in apply.stderr.read()
    assert snapshot(user.project) == {"a": ("-rw-r--r--", b"host\n")}


@pytest.mark.parametrize("fault", ["error=ENOSPC", "signal=KILL"])
def test_a_copy_that_fails_leaves_the_draft_that_it_was_to_replace(user, fault):
    Draft(user).run("ln -s a link")
    Draft(user, name="good").run("touch work")
    for name in "good", "new":
        assert user.outside("strace", "-e", f"inject=symlinkat:{fault}", user.binary, "draft",
                            "copy", "fix", name, "--force").returncode
    assert list(drafts(user)) == ["fix", "good"]
    assert Draft(user, name="good").run("ls").stdout == "work\n"
    Draft(user).hutch("copy", "good", "--force", check=True)
    assert Draft(user, name="good").run("ls").stdout == "link\n"


@both_methods
def test_undo_restores_the_workspace_and_gives_the_draft_back(anyone, method):
    anyone.shell("mkdir d e; seq 3 | tee a d/f e/f f; ln -s a link; chmod 750 d; chmod +x a")
    before, draft = snapshot(anyone.project), Draft(anyone, method)
    draft.run("echo 2 > a; rm -r d e f link; echo 4 > e; mkdir f new; touch f/g new/h")
    assert "hutch draft undo fix@1" in draft.hutch("apply").stderr
    after = snapshot(anyone.project)
    assert "fix@1" in anyone.hutch("draft", "list").stderr
    assert "\n+1\n 2\n+3\n" in anyone.hutch("draft", "diff", "fix@1").stdout
    assert undo(anyone)["undo"] == "fix" and not records(anyone)
    assert snapshot(anyone.project) == before
    assert Draft(anyone, method).run("cat a e; ls -A").stdout == "2\n4\na\ne\nf\nnew\n"
    assert Draft(anyone).apply()["dropped"] and snapshot(anyone.project) == after


def test_undo_brings_back_what_force_overwrote_and_respects_later_edits(user, shell):
    out = shell("""echo 1 | tee a b c >/dev/null; $H run --draft d -c 'echo 2 > a; echo 2 > b; rm c'
        echo mine | tee a c >/dev/null; $H draft apply -q --force d; echo later > b
        $H draft undo d 2>&1 || true; $H draft undo -q d a c; cat a b c
        $H draft undo -q --force; cat b; $H run --draft d-2 cat b""")
    assert out.startswith("hutch: conflict: b\nhutch: nothing was undone")
    assert out.endswith("\nmine\nlater\nmine\n1\nlater\n")


def test_the_command_that_apply_suggests_can_be_pasted(user):
    user.shell("mkdir 'a b'; echo 1 > 'a b/f'")
    Draft(user).run("rm f", "--workspace", "a b")
    said = Draft(user).hutch("apply", "--workspace", "a b").stderr
    user.shell("$HUTCH_BIN " + said.split("to take it back: hutch ")[1].rstrip(")\n"))
    assert (user.project / "a b/f").read_text() == "1\n"


def test_the_draft_that_undo_leaves_shares_no_file_with_the_host(user):
    Draft(user).run("echo 1 > a")
    user.shell("$HUTCH_BIN draft apply fix; ln a ../other; $HUTCH_BIN draft undo")
    Draft(user).run("echo 2 >> a")
    assert (user.home / "other").read_text() == "1\n"


def test_what_is_kept_for_undo_is_bounded(user):
    def apply():
        Draft(user).run("echo more >> a")
        Draft(user).apply()

    assert "no apply to undo" in undo(user, code=125)["error"]
    apply()
    folder, = user.home.glob(".local/state/hutch/workspaces/*/undo")
    user.shell(f"cd {folder}; for i in $(seq 2 50); do cp -a fix@1 fix@$i; done")
    apply()
    assert records(user) == [f"fix@{number}" for number in range(51, 1, -1)]
    assert "fix@51" in user.hutch("prune", "--dry-run").stdout
    os.utime(folder / "fix@50", (0, time.time() - 7 * 86400 - 2))
    os.utime(folder / "fix@49", (0, time.time() - 7 * 86400 + 600))
    user.hutch("prune", "undo/fix@2", check=True)
    assert re.findall(r"(fix@\d+)  would be removed", user.hutch("prune", "--dry-run").stdout) == [
        "fix@50"]
    assert "fix@50  removed" in user.hutch("prune", check=True).stdout
    assert records(user)[:2] == ["fix@51", "fix@49"]
    user.shell(f"cd {folder}; sed -i 's/^kept .*/kept 0/' fix@51/format; "
               f"sed -i 's/^kept .*/kept {1 << 30}/' fix@49/format; "
               "sed -i 's/^kept .*/kept 1/' fix@48/format")
    apply()
    assert records(user) == ["fix@52", "fix@51", "fix@49"]
    assert "cannot name a draft" in user.run("--draft", "fix@52", "true").stderr


@both_methods
def test_a_path_longer_than_the_kernel_takes_is_applied(user, method):
    user.shell("echo 1 > a; echo notes > notes")
    descend = f"for i in $(seq 30); do mkdir -p {'n' * 200}; cd {'n' * 200}; done"
    draft = Draft(user, method)
    draft.run(f"echo 2 > a; rm notes; {descend}; echo notes > f")
    user.outside("git", "apply", "--check", input=draft.patch(), check=True)
    assert draft.apply()["dropped"]
    assert user.shell(f"cat a; {descend}; cat f").stdout == "2\nnotes\n"


def test_a_fifo_named_gitignore_holds_nothing_up(user):
    user.shell("echo '*.o' > .gitignore; mkdir d e; touch d/a e/a.o")
    user.shell("git init -q; git add -f .; mkfifo d/.gitignore")
    Draft(user).run("echo 1 | tee d/a d/b.o e/a.o")
    assert (drafts(user)["fix"]["changes"], drafts(user)["fix"]["ignored"]) == (2, 1)


@both_methods
def test_a_deleted_directory_goes_with_its_last_file(user, method):
    user.shell("mkdir d; touch d/f")
    Draft(user, method).run("rm -r d")
    assert Draft(user).apply("d/f")["dropped"] and not os.listdir(user.project)


@both_methods
def test_a_touch_or_a_socket_is_no_conflict_with_a_deletion(user, method):
    user.shell("mkdir d; echo 1 > a; "
               "python3 -c 'import socket; socket.socket(socket.AF_UNIX).bind(\"d/socket\")'")
    Draft(user, method).run("rm -r a d")
    user.shell("touch a")
    assert Draft(user).apply()["dropped"] and not os.listdir(user.project)


@both_methods
def test_the_mode_of_the_workspace_is_not_dropped_silently(user, method):
    draft = Draft(user, method)
    draft.run("touch a")
    user.shell("chmod 750 .")
    assert "mode" not in draft.patch("--stat")
    draft.run("chmod 700 .")
    assert "# never applied: mode 700 of the workspace itself" in draft.patch()
    assert "mode 700" in draft.hutch("apply").stderr


def commit_on_both_sides(user, first=":", method="auto"):
    user.write("a", "0\n")
    commit_all(user)
    draft = Draft(user, method, "fix.lock")
    draft.run(f"{first}; echo 1 >> a; git commit -qam agent", "--git", "rw")
    user.shell("touch b; git add b; git commit -qm mine")
    return draft


def paste(user, said, **more):
    """Runs the commands that hutch has advised."""
    commands = re.findall(r"^hutch:   (.*)", said, re.MULTILINE)
    assert commands, said
    user.shell("set -e; PATH=${HUTCH_BIN%/*}:$PATH\n" + "\n".join(commands), **more)


@both_methods
@pytest.mark.parametrize("first, cwd", [(":", "."), ("git switch -qc feat", ".."),
                                        ("git switch -q --detach", ".")])
def test_the_advice_for_commits_on_both_sides_keeps_them_all(user, first, cwd, method):
    place = ["--workspace", "project"] * (cwd == "..")
    done = commit_on_both_sides(user, first, method).hutch("apply", *place, cwd=cwd)
    assert done.returncode == 1 and "--merge" not in done.stderr
    paste(user, done.stderr, cwd=cwd)
    assert {"agent", "mine"} < {*user.git("log", "--format=%s").splitlines()}
    assert (user.project / "a").read_text() == "0\n1\n" and not user.git("status", "--short")


@pytest.mark.parametrize("then, cwd", [(":", "."), ("git pack-refs --all", "."), (":", "..")])
def test_force_names_the_commit_that_it_takes_off_a_branch(user, then, cwd):
    draft, place = commit_on_both_sides(user), ["--workspace", "project"] * (cwd == "..")
    user.shell(then)
    said = draft.hutch("apply", "--force", *place, cwd=cwd, check=True).stderr
    assert "replaced the host's change: .git/logs/HEAD\n" in said
    user.shell(re.search("to keep its commits: (.*)", said)[1], cwd=cwd)
    assert {"agent", "mine"} < {*user.git("log", "--all", "--format=%s").splitlines()}


@pytest.mark.parametrize("packing", [":", "git pack-refs --all"])
def test_so_does_its_json(user, packing):
    user.write("a", "0\n")
    commit_all(user)
    user.shell(packing)
    draft = Draft(user)
    draft.run("echo 1 >> a; git commit -qam agent", "--git", "rw")
    user.shell(f"touch b; git add b; git commit -qm mine; {packing}")
    mine = user.git("rev-parse", "--short=12", "HEAD").strip()
    [note] = json.loads(draft.hutch("apply", "--force", "--json", check=True).stdout)["notes"]
    assert f"was at {mine}; to keep its commits: git branch" in note


@both_methods
def test_the_drafts_of_a_moved_project_can_follow_it(user, method):
    user.shell("seq 3 | tee a b")
    draft = Draft(user, method)
    draft.run("echo 4 >> a; rm b; touch c")
    old, user.project = user.project, user.project.rename(user.home / "new place")
    for words in ["list", "--workspace", old], ["diff", "fix"], ["list"]:
        said = user.hutch("draft", *words).stderr
        assert f"{old} is gone, and had drafts: fix;" in said
    paste(user, said)
    draft.run("touch d")
    assert draft.apply()["applied"] == ["a", "b", "c", "d"]
    assert "is gone" not in user.hutch("draft", "list").stderr


def test_an_apply_that_wrote_nothing_leaves_no_undo_record(user):
    user.shell("mkdir d; touch a d/b")
    Draft(user).run("echo 1 | tee a d/b")
    for failing in 2, 1, 1:
        assert user.outside("strace", "-e", f"inject=renameat2:error=EIO:when={failing}",
                            user.binary, "draft", "apply", "fix").returncode == 125
    assert records(user) == ["fix@1"]
