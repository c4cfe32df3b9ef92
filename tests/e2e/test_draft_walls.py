"""Nothing gets around a draft, and nothing in one gets around the review."""

import os
import stat

import pytest

from drafting import Draft, both_methods, commit_all, snapshot


@both_methods
def test_rules_inside_the_workspace_act_on_the_draft(anyone, method):
    anyone.shell("mkdir out docs; echo 1 | tee out/a docs/a top")
    before, draft = snapshot(anyone.project), Draft(anyone, method)
    draft.run("echo 2 | tee docs/a out/a top", "--rw", "out", "--rw", ".")
    assert draft.run("cat docs/a; not touch docs/b", "--ro", "docs").stdout == "2\n"
    draft.run("touch out/b; not touch c", "--ro", ".", "--rw", "out")
    assert snapshot(anyone.project) == before
    assert set(draft.changes()) == {"docs/a", "out/a", "out/b", "top"}
    draft.run("rm -r docs out")
    assert draft.run("ls", "--ro", "docs", "--rw", "out").stdout == "top\n"


@pytest.mark.parametrize("flags", [["--rw", "out:/out"], ["--rw", "..:/above"]])
def test_a_second_writable_view_of_the_workspace_is_refused(anyone, flags):
    anyone.shell("mkdir -p inner/out")
    anyone.project /= "inner"
    anyone.run(*flags, "true", check=True)
    done = anyone.run("--draft", "fix", *flags, "true")
    assert done.returncode == 125 and "around the draft" in done.stderr


@both_methods
def test_a_writable_parent_does_not_lead_around_the_draft(anyone, method):
    anyone.shell("mkdir inner")
    anyone.project /= "inner"
    Draft(anyone, method).run("touch ../beside ../inner/a", "--rw", "..")
    assert (anyone.project / "../beside").exists() and not os.listdir(anyone.project)


@both_methods
def test_no_sandbox_sees_the_store(anyone, method):
    draft = Draft(anyone, method)
    draft.run("echo x > a")
    probe = f"cat {draft.folder}/files/a"
    assert anyone.shell(probe).stdout == "x\n"
    for flags in [], ["--ro", anyone.home / ".local"]:
        assert draft.run(f"not {probe}", *flags).stdout == ""


@both_methods
def test_hidden_files_are_never_copied_shown_or_deleted(anyone, method):
    anyone.shell("mkdir conf other; echo SECRET | tee .env conf/.env other/token; touch conf/a")
    draft = Draft(anyone, method)
    script = "cat .env conf/.env other/token; not rm -rf .env conf other; not mv conf x"
    assert "SECRET" not in draft.run(script, "--hide", "other/token").stdout
    draft.run("rm -r other")
    assert anyone.shell(f"grep -rl SECRET {draft.folder}/files", check=False).stdout == ""
    assert "SECRET" not in draft.patch("--ignored") and "conf/a" in draft.changes()
    draft.apply("--force", "--ignored")
    assert anyone.shell("cat .env conf/.env other/token; ls conf").stdout == "SECRET\n" * 3


@both_methods
def test_a_secret_that_comes_after_the_run_is_kept_too(anyone, method):
    anyone.shell("mkdir gone swapped; touch gone/a swapped/a")
    draft = Draft(anyone, method)
    draft.run("rm -r gone swapped; touch swapped; echo guess > .env")
    anyone.shell("echo SECRET | tee .env gone/.env swapped/.env")
    assert "SECRET" not in draft.patch() and draft.held() == {".env", "swapped"}
    assert "hidden files are never deleted" in draft.apply("--force", "swapped", code=125)["error"]
    draft.apply("--force")
    assert anyone.shell("cat .env gone/.env swapped/.env; ls gone").stdout == "SECRET\n" * 3


@both_methods
@pytest.mark.parametrize("git", ["ro", "rw"])
def test_gits_guards_hold(anyone, method, git):
    anyone.write("a")
    commit_all(anyone)
    draft = Draft(anyone, method)
    draft.run("touch b; not touch .git/hooks/pre-commit; not git config core.fsmonitor x; "
              "not mv .git moved", "--git", git)
    assert draft.changes() == {"b": "added"}
    assert (draft.run("git add b", "--git", git, check=False).returncode == 0) == (git == "rw")


@both_methods
def test_commits_arrive_with_the_rest(anyone, method):
    anyone.write("a", "1\n")
    commit_all(anyone)
    draft = Draft(anyone, method)
    draft.run("git checkout -qb topic; echo 2 > a; git commit -qam Second; git gc -q; "
              "git tag v1; echo .. > .git/commondir", "--git", "rw")
    assert "Second" not in anyone.git("log", "--all")
    assert draft.held() == {".git/commondir"} and draft.diff()["git_data"]["files"] > 3
    anyone.outside("git", "apply", "--check", input=draft.patch(), check=True)
    assert draft.apply()["held"] == [".git/commondir"]
    assert anyone.git("log", "--format=%s %D") == "Second HEAD -> topic, tag: v1\nStart main\n"
    assert anyone.git("status", "--short") + anyone.git("fsck") == ""


def test_commits_are_refused_where_gits_data_lies_outside(anyone):
    anyone.write("a")
    commit_all(anyone)
    anyone.git("worktree", "add", "-q", "../linked")
    anyone.project = anyone.home / "linked"
    Draft(anyone).run("git status; touch b")
    for flags in ["--draft", "fix"], ["--discard"]:
        done = anyone.run(*flags, "--git", "rw", "true")
        assert done.returncode == 125 and "leave out --git rw" in done.stderr


@both_methods
def test_what_the_host_would_run_is_held_back_unless_named(anyone, method):
    anyone.shell("touch a; ln -s a .exrc")
    commit_all(anyone)
    anyone.git("config", "core.hooksPath", "tools/hooks")
    draft = Draft(anyone, method)
    draft.run("mkdir -p .vscode sub/.claude tools/hooks bare; git init -q --template= nested; "
              "echo run | tee plain a .envrc .MCP.json .vscode/tasks.json "
              "sub/.claude/settings.json tools/hooks/pre-commit bare/HEAD; ln -s sub .idea")
    held = [".MCP.json", ".envrc", ".idea", ".vscode", "a", "bare/HEAD", "nested/.git",
            "sub/.claude", "tools/hooks"]
    patch = draft.patch()
    assert all(f"# held back unless named: {path} (" in patch for path in held)
    assert "# +\trepositoryformatversion" in patch
    anyone.outside("git", "apply", "--check", input=patch, check=True)

    for words in [], [".", "sub", "nested", "--force", "--ignored"]:
        assert draft.apply(*words)["held"] == held
    assert sorted(os.listdir(anyone.project)) == [".exrc", ".git", "a", "plain"]
    assert draft.apply(".vscode/tasks.json")["applied"] == [".vscode/tasks.json"]
    assert draft.apply(*held)["dropped"]
    assert anyone.git("-C", "nested", "rev-parse", "--git-dir") == ".git\n"


@both_methods
def test_apply_follows_no_link_out_of_the_workspace(anyone, method):
    decoy = anyone.write(anyone.home / "decoy/f", "decoy\n").parent
    anyone.shell(f"mkdir d e; echo 1 | tee d/f e/f f; ln -s {decoy} planted")
    draft = Draft(anyone, method)
    draft.run(f"echo 2 | tee d/f f; rm e/f planted; mkdir planted; echo 2 > planted/f; "
              f"ln -s {decoy}/f peek; ln -s {decoy}/f .hutch-apply")
    anyone.shell(f"rm -r d e f; ln -s {decoy} d; ln -s {decoy} e; ln -s {decoy}/f f; "
                 f"ln -s {decoy}/f .hutch-apply")
    assert anyone.shell("cat d/f").stdout == "decoy\n"
    assert "\n-decoy\n" not in draft.patch() and "\n+decoy\n" not in draft.patch()
    draft.apply("--force")
    assert snapshot(decoy) == {"f": ("-rw-r--r--", b"decoy\n")}
    assert anyone.shell("cat d/f f planted/f").stdout == "2\n" * 3


@both_methods
def test_apply_carries_no_setuid_bit_device_or_socket(anyone, method):
    draft = Draft(anyone, method)
    draft.run("echo x > tool; chmod 6755 tool; test -u tool; mknod device c 0 0 || true; "
              "python3 -c 'import socket; socket.socket(socket.AF_UNIX).bind(\"socket\")'")
    assert draft.diff()["skipped"] == ["socket"]
    assert draft.apply()["dropped"]
    assert os.listdir(anyone.project) == ["tool"]
    assert stat.S_IMODE((anyone.project / "tool").stat().st_mode) == 0o755


@pytest.mark.parametrize("then, held", [("true", ".git/refs/replace"),
                                        ("git pack-refs --all", ".git/packed-refs")])
def test_git_replace_is_held_back(anyone, then, held):
    anyone.write("a", "good\n")
    commit_all(anyone)
    draft = Draft(anyone)
    draft.run(f"git replace HEAD:a $(echo evil | git hash-object -w --stdin); {then}; "
              "echo 'ro = /' > .hutch.conf", "--git", "rw")
    assert f"# held back unless named: {held} (" in draft.patch()
    assert draft.apply("--force")["held"] == [held, ".hutch.conf"]
    assert anyone.git("show", "main:a") == "good\n"
    draft.apply(held)
    assert anyone.git("show", "main:a") == "evil\n"
