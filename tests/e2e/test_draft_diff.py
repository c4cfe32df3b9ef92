"""hutch draft diff"""

import os
import pty
import re
import subprocess

import pytest

from drafting import Draft, as_git_sees, both_methods, commit_all, snapshot

START = r"""seq 20 > text; echo x > gone; echo x > mode; echo x > private; echo x > touched
    printf 'a\0b' > binary; ln -s text link; ln -s text to-file; echo x > to-link; echo x > to-dir
    mkdir rebuilt dir-to-file emptied; echo x | tee rebuilt/same rebuilt/old dir-to-file/f emptied/f
"""
EDIT = r"""sed -i s/^7$/seven/ text; rm gone; chmod +x mode; chmod 600 private; touch touched
    printf 'a\0c' > binary; ln -sf gone link; rm to-file; echo x > to-file; ln -sf text to-link
    rm to-dir; mkdir to-dir; echo x > to-dir/f; rm -r dir-to-file; echo x > dir-to-file
    rm -r rebuilt; mkdir rebuilt; echo x | tee rebuilt/same rebuilt/new; rm emptied/f
    mkdir empty; : > nothing; printf 'no newline' > $'odd "\\\t\n\xff name'
"""


@both_methods
def test_every_kind_of_change_is_listed_and_git_applies_the_patch(user, method):
    user.shell(START + "cp -a . ../direct; cp -a . ../patched")
    user.shell(EDIT, cwd="../direct")
    draft = Draft(user, method)
    draft.run(EDIT)
    by_verb = {
        "modified": "text mode private binary link to-file to-link to-dir dir-to-file",
        "deleted": "gone rebuilt/old dir-to-file/f emptied/f",
        "added": "to-dir/f rebuilt/new empty nothing",
    }
    expected = {path: verb for verb, paths in by_verb.items() for path in paths.split()}
    assert draft.changes() == {**expected, 'odd "\\\t\n\ufffd name': "added"}

    patch = draft.hutch("diff", text=False).stdout
    assert b"# private: mode 600\n" in patch and b"# empty: added directory\n" in patch
    user.outside("git", "apply", cwd="../patched", input=patch, text=False, check=True)
    assert as_git_sees(snapshot(user.home / "patched")) == as_git_sees(
        snapshot(user.home / "direct"))


def test_the_odd_mode_of_a_new_directory_is_shown(user):
    Draft(user).run("mkdir -m 777 open empty; mkdir plain; touch open/f plain/f")
    assert re.findall("^# (.*)", Draft(user).patch(), re.MULTILINE) == [
        "empty: added directory", "empty: mode 777", "open: mode 777"]


def test_stat_json_and_paths(user):
    user.shell("seq 3 > a; mkdir d")
    draft = Draft(user)
    draft.run(r"seq 2 5 > a; printf '\0' > d/b; touch $'\xff'")
    assert draft.patch("--stat").splitlines() == [
        "modified  a | +2 -1", "added     d/b | binary", r'added     "\377"',
        "3 changes, 2 insertions, 1 deletion"]
    diff = draft.diff()
    assert diff["patch"] == draft.patch() and "patch" not in draft.diff("--stat")
    assert diff["changes"][0] == {
        "path": "a", "change": "modified", "binary": False, "insertions": 2, "deletions": 1,
        "old": {"type": "file", "mode": "644", "bytes": 6}, "conflict": False,
        "new": {"type": "file", "mode": "644", "bytes": 8}, "held": None}
    assert diff["changes"][2]["path_hex"] == "ff"
    assert draft.changes("d") == {"d/b": "added"}


@both_methods
def test_a_touched_file_is_no_change_even_after_the_host_edits_it(user, method):
    user.shell("mkdir d; echo 1 > d/a; echo 1 > b")
    draft = Draft(user, method)
    draft.run("touch d/a; echo 1 > b")
    assert draft.patch() == ""
    user.shell("echo 2 > d/a; chmod 700 d; rm b")
    assert draft.patch() == ""
    assert draft.apply()["dropped"]
    assert snapshot(user.project) == {"d": ("drwx------", None), "d/a": ("-rw-r--r--", b"2\n")}


def on_terminal(user, *words, **more):
    master, terminal = pty.openpty()
    user.hutch(*words, stdout=terminal, check=True, **more)
    os.close(terminal)
    with open(master, "rb", buffering=0) as screen:
        return screen.read(1 << 16)


def test_a_terminal_gets_colour_and_none_of_the_drafts_escapes(user):
    Draft(user).run(r"printf '\tok\033[2K\r\xe2\x80\xae\n' > $'\033]0;x\a'; printf '\0' > bin")
    assert "\033[2K" in Draft(user).patch()
    shown = on_terminal(user, "draft", "diff", "fix")
    assert b"\033[32m+\tok\\x1b[2K\\x0d\\xe2" in shown and b'"b/\\033]0;x\\007"' in shown
    assert b"Binary files" in shown and b"GIT binary patch" not in shown
    for flags in [], ["--stat"], ["--json"]:
        plain = on_terminal(user, "draft", "diff", "fix", *flags, env={"NO_COLOR": "1"})
        assert b"bin" in plain and b"\033" not in plain


@both_methods
def test_ignored_files_are_summed_up_by_the_hosts_rules(user, method):
    user.shell("printf 'build/\\n*.log\\n' > .gitignore; echo 1 | tee kept.log old.log")
    user.write(user.home / ".config/git/ignore", "*.swp\n")
    user.git("init", "-q")
    user.git("add", "-f", "kept.log")
    user.write(".git/info/exclude", "notes\n")
    draft = Draft(user, method)
    draft.run("echo sneaky > .gitignore; mkdir -p build/x; echo 2 | tee sneaky *.log build/x/o "
              "a.swp notes :colon")
    visible = {".gitignore": "modified", "kept.log": "modified", "sneaky": "added",
               ":colon": "added"}
    assert draft.changes() == visible
    assert draft.diff()["ignored"] == {"files": 4, "bytes": 8}
    assert "# ignored: 4 changes" in draft.patch() and "b/build" not in draft.patch()
    assert "build/x/o" in draft.changes("--ignored")

    applied = draft.apply()
    assert set(applied["applied"]) == set(visible) and applied["ignored"] == 4
    assert not applied["dropped"] and not (user.project / "build").exists()
    assert draft.apply("--ignored")["dropped"] and (user.project / "build/x/o").exists()


def test_ignore_rules_hold_outside_a_repository_and_beyond_a_replaced_link(user):
    user.shell("echo '*.o' > .gitignore; ln -s /usr link")
    draft = Draft(user)
    draft.run("touch a.o a.c; rm link; mkdir link; touch link/b.c")
    assert draft.changes() == {"a.c": "added", "link": "modified", "link/b.c": "added"}


def test_the_drafts_attributes_and_the_users_configuration_do_not_shape_the_patch(user):
    user.write("a", "1\n")
    commit_all(user)
    user.git("config", "--global", "diff.external", "false")
    user.git("config", "--global", "color.ui", "always")
    draft = Draft(user)
    draft.run("echo '* -diff' > .gitattributes; echo 2 > a")
    assert "\n-1\n+2\n" in draft.patch()


def test_diff_serves_where_there_is_no_git(user):
    user.write("a", "1\n")
    Draft(user).run(r"echo 2 > a; echo 3 > b; printf '\0' > c")
    script = 'for git in $(which -a git); do mount --bind /dev/null "$git"; done; exec "$@"'
    patch = user.outside("unshare", "-Urm", "sh", "-c", script, "-", user.binary, "draft", "diff",
                         "fix", check=True).stdout
    assert "Binary files /dev/null and b/c differ" in patch
    user.outside("git", "apply", "--exclude=c", input=patch, check=True)
    assert user.shell("cat a b").stdout == "2\n3\n"


def test_a_huge_file_is_named_and_stays_sparse(user):
    draft = Draft(user)
    draft.run("truncate -s 20G huge; echo end >> huge")
    assert "# huge: added, too large to show (20" in draft.patch()
    draft.apply()
    status = (user.project / "huge").stat()
    assert status.st_size == (20 << 30) + 4 and status.st_blocks < 4096


@both_methods
def test_the_cost_follows_the_changes_and_not_the_workspace(user, method):
    def calls(name, action):
        done = user.outside("strace", user.binary, "draft", action, name, check=True,
                            stdout=subprocess.DEVNULL)
        return done.stderr.count("\n")

    def costs(name):
        Draft(user, method, name).run(f"echo {name} > a")
        return calls(name, "diff")

    user.shell("mkdir -p node_modules/x; echo node_modules > .gitignore")
    commit_all(user)
    small = costs("small")
    user.shell("cd node_modules/x; mkdir $(seq 100); touch $(seq -f %g/f 100) $(seq -f f%g 900)")
    assert costs("large") < small + 100


def test_a_workspace_below_the_top_of_a_repository_has_the_rules_from_above(user):
    user.shell("echo '*.o' > .gitignore; mkdir sub; touch sub/a.c")
    commit_all(user)
    user.run("--workspace", "sub", "--draft", "fix", "touch", "a.o", "b.c", check=True)
    assert Draft(user).changes("--workspace", "sub") == {"b.c": "added"}


def test_no_copies_are_left_in_the_temporary_folder(user):
    user.shell("mkdir ../tmp")
    Draft(user).run("echo 1 > a")
    assert "TMPDIR" in Draft(user).hutch("diff", env={"TMPDIR": "/usr"}).stderr
    for action in "diff", "apply":
        Draft(user).hutch(action, env={"TMPDIR": user.home / "tmp"}, check=True)
        assert os.listdir(user.home / "tmp") == []


@both_methods
def test_moved_files_are_shown_as_renames(user, method):
    user.shell("mkdir pkg; touch pkg/__init__.py; for i in 1 2 3; do seq $i 3 300 > pkg/m$i.py; "
               "done; cp -a . ../patched")
    draft = Draft(user, method)
    draft.run("mkdir src; mv pkg src; cd src/pkg; echo new >> m1.py; mv m2.py 'm 2'; chmod +x m3*")
    assert draft.patch("--stat").splitlines() == [
        "renamed   pkg/__init__.py -> src/pkg/__init__.py", 'renamed   pkg/m2.py -> "src/pkg/m 2"',
        "renamed   pkg/m1.py -> src/pkg/m1.py | +1 -0", "renamed   pkg/m3.py -> src/pkg/m3.py",
        "4 changes, 1 insertion, 0 deletions"]
    assert "rename to src/pkg/m1.py" in draft.patch("pkg/m1.py")
    assert draft.diff()["changes"][1]["moved_to"] == "src/pkg/m1.py"
    assert draft.patch().count("\n") < 25
    user.outside("git", "apply", cwd="../patched", input=draft.patch(), check=True)
    draft.apply()
    assert as_git_sees(snapshot(user.home / "patched")) == as_git_sees(snapshot(user.project))


def test_git_applies_a_file_in_the_place_of_empty_directories(user):
    user.shell("mkdir -p d/e/f d/g; touch d/a")
    Draft(user).run("rm -r d; echo 1 > d")
    user.outside("git", "apply", input=Draft(user).patch(), check=True)
    assert (user.project / "d").read_text() == "1\n"


def test_a_nul_does_not_keep_text_out_of_the_diff(user):
    user.write("app.js", "start();\n")
    draft = Draft(user)
    draft.run(r"(printf '/*'; head -c 500 /dev/zero; echo '*/ evil();') >> app.js; "
              r"printf '// \0\nalso(evil);\n' > new.js; head -c 99 /dev/zero > data")
    patch = draft.patch()
    assert "# app.js: has NUL bytes" in patch and "*/ evil();" in patch
    assert "# new.js: has NUL bytes" in patch and "+also(evil);" in patch
    assert "# data: binary, so it cannot be read here" in patch
    assert b"+// \\x00" in on_terminal(user, "draft", "diff", "fix", "new.js")
    user.outside("git", "apply", input=patch, check=True)
    assert draft.changes() == {}


@pytest.mark.parametrize("lines", [2, pytest.param(17, marks=pytest.mark.slow)])
def test_a_long_patch_has_no_gap(user, lines):
    draft = Draft(user)
    draft.run(f"for i in $(seq {lines}); do printf '%0{1 << 20}d\\n' $i; done | tee a > z; "
              "truncate -s 1M a; echo middle > m")
    user.outside("git", "apply", input=draft.patch(), check=True)
    assert (user.project / "m").read_text() == "middle\n" and draft.changes() == {}


def test_a_long_list_of_ignored_files_has_no_gap(user):
    user.write(".gitignore", "out/\n")
    deep = "/".join(["out"] + ["n" * 250] * 7)
    Draft(user).run(f"mkdir -p {deep}; cd {deep}; touch $(seq 700)")
    applied = Draft(user).apply()
    assert (applied["applied"], applied["ignored"]) == ([], 700)


@pytest.mark.slow
def test_the_limits_on_the_contents_of_a_patch(user):
    draft = Draft(user)
    draft.run(f"truncate -s {(128 << 20) + 1} a; truncate -s 128M b c; echo > d")
    assert re.findall(r"# (.): added, too large", draft.patch()) == ["a", "d"]
    assert "too large" not in draft.patch("d")
