"""Real toolchains, offline, with no flags: the same outcome inside as outside."""

import hashlib
import io
import json
import os
import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest

from harness import SYSTEM_PATH

pytestmark = pytest.mark.slow


def snapshot(folder):
    return {path: path.lstat().st_ctime_ns for path in folder.rglob("*")}


@pytest.fixture
def me(request):
    """Whoever runs the tests, since only they can reach what is installed in their real home."""
    return request.getfixturevalue("root" if os.getuid() == 0 else "user")


@pytest.mark.parametrize("program, question", [
    ("python3", "-c 'import sys, ssl, sqlite3; print(sys.executable, sys.version, sys.prefix)'"),
    ("node", "-p 'process.execPath + process.version'"),
    ("cargo", "--version; rustc --print sysroot"),
    ("go", "env GOROOT GOVERSION"),
    ("java", "--version"),
])
def test_this_machines_own_toolchains(me, program, question):
    me.env["PATH"] = os.environ["PATH"]
    me.need(program)
    names = "PATH HOME PYENV_ROOT PYENV_VERSION RUSTUP_HOME CARGO_HOME JAVA_HOME GOROOT".split()
    env = {name: os.environ.get(name) for name in names} | {"XDG_STATE_HOME": me.base / "state"}
    assert me.both(f"{program} {question}", r".+", env=env)[0] == 0


def test_pytest_with_xdist_in_a_virtualenv_whose_interpreter_is_in_the_home(user):
    prefix = user.home / ".pyenv/versions/3"
    user.shell(f"""mkdir -p {prefix}/bin {prefix}/lib
        cp /usr/bin/python3 {prefix}/bin; ln -s /usr/lib/python3.* {prefix}/lib
        {prefix}/bin/python3 -m venv --without-pip .venv
        echo /usr/lib/python3/dist-packages > $(echo .venv/lib/*/site-packages)/debian.pth""")
    user.write("test_it.py", f"""
import sys, pytest
@pytest.mark.parametrize("n", range(6))
def test_it(n, tmp_path, worker_id):
    (tmp_path / "file").write_text(worker_id)
    assert sys.base_prefix == {str(prefix)!r} and worker_id != "master" and n != 5
""")
    assert user.both(".venv/bin/python -m pytest -n 2", r"\d+ failed, \d+ passed") == (
        1, ["1 failed, 5 passed"])


def test_uv_does_not_delete_a_virtualenv_whose_python_is_hidden(user):
    user.need("uv")
    prefix = user.home / "pythons/3"
    user.write("pyproject.toml", "[project]\nname = 'it'\nversion = '1'\nrequires-python = '>=3'\n")
    user.shell(f"""mkdir -p {prefix}/bin {prefix}/lib
        cp /usr/bin/python3 {prefix}/bin; ln -s /usr/lib/python3.* {prefix}/lib
        uv venv --offline --python {prefix}/bin/python3
        echo 'print(42)' > $(echo .venv/lib/*/site-packages)/installed.py""")
    command = "uv run --offline python -m installed"
    done = user.run("-c", command)
    assert done.returncode != 0 and f"--ro {prefix} " in done.stderr.splitlines()[0]
    assert user.both(command, r"^42", "--ro", prefix) == (0, ["42"])


def test_npm_test_with_node_in_the_home(user):
    node, npm = Path(user.need("node")).resolve(), user.need("npm")
    folder = user.home / ".nvm/versions/node/v1/bin"
    user.shell(f"mkdir -p {folder}; cp {node} {folder}; ln -s {npm} {folder}")
    user.write("package.json", json.dumps({"scripts": {"test": "node --test"}}))
    user.write("test/it.test.js", f"""
const test = require('node:test'), assert = require('assert'), http = require('http');
test('runs from nvm', () => assert.equal(process.execPath, '{folder}/node'));
test('serves', async () => {{
  const server = http.createServer((_, reply) => reply.end('hello'));
  await new Promise(ready => server.listen(0, 'localhost', ready));
  assert.equal(await (await fetch(`http://localhost:${{server.address().port}}`)).text(), 'hello');
  server.closeAllConnections(); server.close();
}});""")
    env = {"PATH": f"{folder}:{SYSTEM_PATH}"}
    assert user.both("npm test --offline --no-update-notifier", r"fail \d+", env=env) == (
        0, ["fail 0"])


def publish_crate(user, registry, name):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for path, text in (("Cargo.toml", f'[package]\nname = "{name}"\nversion = "1.0.0"\n'),
                           ("src/lib.rs", "pub const VALUE: u8 = 21;")):
            entry = tarfile.TarInfo(f"{name}-1.0.0/{path}")
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    user.write(registry / f"crates/{name}/1.0.0/download", packed.getvalue())
    user.write(registry / "index" / name[:2] / name[2:4] / name, json.dumps({
        "name": name, "vers": "1.0.0", "deps": [], "features": {},
        "cksum": hashlib.sha256(packed.getvalue()).hexdigest()}))


def test_cargo_test_with_doctests_and_packages_from_both_caches(me):
    me.env["PATH"] = os.environ["PATH"]
    cargo = Path(me.need("cargo"))
    if cargo.with_name("rustup").exists():
        rustup_home = os.environ.get("RUSTUP_HOME", Path.home() / ".rustup")
        me.shell(f"""ln -s {rustup_home} ~/.rustup; mkdir -p ~/.cargo/bin; cd ~/.cargo/bin
            cp {cargo.with_name("rustup")} .
            for x in cargo rustc rustdoc; do ln rustup $x; done""")
        cargo = me.home / ".cargo/bin/cargo"
    me.env["PATH"] = f"{cargo.parent}:{SYSTEM_PATH}"

    registry = me.base / "registry"
    me.write(registry / "index/config.json", json.dumps({"dl": f"file://{registry}/crates"}))
    for name in "older", "newer":
        publish_crate(me, registry, name)
    for words in ["init"], ["add", "."], ["commit", "-m", "Publish"]:
        me.git(*words, cwd=registry / "index")
    me.write(me.home / ".cargo/config.toml", "[source.crates-io]\nreplace-with = 'mirror'\n"
             f"[source.mirror]\nregistry = 'file://{registry}/index'\n")

    manifest = '[package]\nname = "it"\nversion = "1.0.0"\nedition = "2021"\n[dependencies]\n'
    me.write("Cargo.toml", manifest + 'older = "1"\n')
    me.write("src/lib.rs", "/// ```\n/// assert_eq!(it::VALUE, 42);\n/// ```\n"
             "pub const VALUE: u8 = 2 * older::VALUE;\n#[test] fn it() { assert_eq!(VALUE, 42) }")
    me.shell("cargo fetch")
    assert me.both("cargo test --offline", r"ok. \d+ passed", clean="rm -r target") == (
        0, ["ok. 1 passed"] * 2)

    before = snapshot(me.home / ".cargo")
    shutil.rmtree(registry / "crates/older")
    me.write("Cargo.toml", manifest + 'older = "1"\nnewer = "1"\n')
    me.write("src/lib.rs", "#[test] fn it() { assert_eq!(older::VALUE + newer::VALUE, 42) }")
    fetched = me.run("--downloads", "keep", "--ro", registry, "cargo", "fetch")
    assert fetched.returncode == 0, fetched.stderr
    offline = me.run("cargo", "test", "--lib")
    assert "ok. 1 passed" in offline.stdout, offline.stderr
    assert snapshot(me.home / ".cargo") == before


def publish_module(user, proxy, name):
    folder, packed = proxy / f"example.test/{name}/@v", io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr(f"example.test/{name}@v1.0.0/it.go", f"package {name}\nconst Value = 21\n")
    user.write(folder / "v1.0.0.zip", packed.getvalue())
    user.write(folder / "v1.0.0.mod", f"module example.test/{name}\n")
    user.write(folder / "v1.0.0.info", '{"Version": "v1.0.0"}')


def test_go_test_with_modules_from_both_caches(user):
    user.need("go")
    proxy = user.base / "proxy"
    fetch = f"GOPROXY=file://{proxy} GOSUMDB=off GOFLAGS=-mod=mod go mod tidy"

    def depend_on(*names):
        publish_module(user, proxy, names[-1])
        user.write("go.mod", "module it\ngo 1.19\n" +
                   "".join(f"require example.test/{name} v1.0.0\n" for name in names))
        user.write("it_test.go", 'package it\nimport "testing"\n' +
                   "".join(f'import "example.test/{name}"\n' for name in names) +
                   f"func TestIt(t *testing.T) {{ if {names[0]}.Value + {names[-1]}.Value != 42 "
                   "{ t.Fail() } }\n")

    depend_on("older")
    user.shell(fetch)
    assert user.both("GOPROXY=off go test -vet=off", r"^PASS") == (0, ["PASS"])

    assert "(cached)" in user.run("-c", "go test -vet=off . && go test -vet=off .").stdout
    assert "(cached)" in user.run("go", "test", "-vet=off", ".").stdout

    before = snapshot(user.home / "go")
    shutil.rmtree(proxy)
    depend_on("older", "newer")
    fetched = user.run("--downloads", "keep", "--ro", proxy, "-c", fetch)
    assert fetched.returncode == 0, fetched.stderr
    offline = user.run("-c", "GOPROXY=off go test -vet=off")
    assert "PASS" in offline.stdout, offline.stderr
    assert snapshot(user.home / "go") == before


@pytest.mark.parametrize("cache", ["the user's", "the workspace's"])
def test_a_maven_build(user, cache):
    user.need("mvn")
    # Debian's packages make a Maven repository, which stands in for a company's mirror.
    settings = ("<settings><mirrors><mirror><id>company</id><mirrorOf>*</mirrorOf><url>"
                "file:///usr/share/maven-repo</url></mirror></mirrors></settings>")
    version = max(Path("/usr/share/maven-repo").glob("org/apache/maven/plugins/maven-compiler*/*"),
                  key=lambda path: [int(part) for part in path.name.split(".")]).name
    user.write("pom.xml", "<project><modelVersion>4.0.0</modelVersion><groupId>it</groupId>"
               "<artifactId>it</artifactId><version>1</version></project>")
    user.write("src/main/java/It.java",
               'class It { public static void main(String[] a) { System.out.println("ran"); } }')
    user.write(".mvn/jvm.config", "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC")
    build = f"mvn -B -q org.apache.maven.plugins:maven-compiler-plugin:{version}:compile"
    fetch = f"{build} -s {user.write('settings.xml', settings)} && rm -r target"
    # Outside, Java takes the home from the user database, in which this user is not.
    user.env["MAVEN_OPTS"] = f"-Duser.home={user.home}"

    if cache == "the user's":
        user.write(user.home / ".m2/settings.xml", settings)
        user.shell(fetch)
        assert user.both(f"{build} -o && java -cp target/classes It", r"ran$",
                         clean="rm -rf target") == (0, ["ran"])
    else:
        fetched = user.run("--downloads", "keep", "-c", fetch)
        assert fetched.returncode == 0, fetched.stdout
        offline = user.run("-c", f"{build} -o -s settings.xml && java -cp target/classes It")
        assert offline.stdout.endswith("ran\n"), offline.stdout
        assert not (user.home / ".m2").exists()


def test_gradle_finds_the_last_runs_build_in_its_cache(user):
    user.need("gradle")
    user.write("settings.gradle")
    user.write("build.gradle", "plugins { id 'java' }")
    user.write("src/main/java/It.java", "class It {}")
    user.write("gradle.properties", "org.gradle.caching=true\norg.gradle.daemon=false\n"
               "org.gradle.jvmargs=-XX:TieredStopAtLevel=1 -XX:+UseSerialGC\n")
    # Outside, Java takes the home from the user database, in which this user is not.
    user.env["GRADLE_USER_HOME"] = user.home / ".gradle"
    build = "gradle --offline --console=plain compileJava"
    assert user.both(build, r":compileJava.*|BUILD \w+", clean="rm -r build .gradle") == (
        0, [":compileJava", "BUILD SUCCESSFUL"])
    assert ":compileJava FROM-CACHE" in user.run("-c", f"rm -r build; {build}").stdout


def test_cmake_with_ccache_and_ctest(user):
    user.need("cmake"), user.need("ccache")
    user.write("it.c", "int main(int argc, char **argv) { return argc - 1; }")
    user.write("CMakeLists.txt", "cmake_minimum_required(VERSION 3.20)\nproject(it C)\n"
               "set(CMAKE_C_COMPILER_LAUNCHER ccache)\nadd_executable(it it.c)\nenable_testing()\n"
               "add_test(good it)\nadd_test(bad it 1)\n")
    assert user.both("cmake -B build && cmake --build build && ctest --test-dir build",
                     r"\d+% tests passed", clean="rm -r build") == (8, ["50% tests passed"])
    again = user.run("-c", "cmake --build build --clean-first && ccache --print-stats")
    assert "direct_cache_hit\t1" in again.stdout, again.stdout


def test_uv_installs_a_wheel_and_runs_it_in_the_next_run(user):
    user.need("uv")
    with zipfile.ZipFile(user.write("answer-1-py3-none-any.whl"), "w") as wheel:
        wheel.writestr("answer.py", "print('answer is 42')")
        wheel.writestr("answer-1.dist-info/RECORD", "")
        wheel.writestr("answer-1.dist-info/METADATA",
                       "Metadata-Version: 2.1\nName: answer\nVersion: 1")
        wheel.writestr("answer-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
    user.run("-c", "uv init --offline --bare && uv add --offline ./answer-1-*.whl", check=True)
    assert user.both("uv run --offline python -m answer", r".+") == (0, ["answer is 42"])


def test_conda_makes_an_environment_and_runs_in_it(user):
    user.need("conda")
    with tarfile.open(user.write("answer-1-0.tar.bz2"), "w:bz2") as package:
        index = {"name": "answer", "version": "1", "build": "0", "build_number": 0, "depends": []}
        for path, text in (("bin/answer", "#!/bin/sh\necho answer is 42 in $CONDA_PREFIX\n"),
                           ("info/files", "bin/answer\n"), ("info/index.json", json.dumps(index))):
            entry = tarfile.TarInfo(path)
            entry.size, entry.mode = len(text), 0o755
            package.addfile(entry, io.BytesIO(text.encode()))
    script = "conda create -qy --offline -p ./env ./answer-1-0.tar.bz2 && conda run -p ./env answer"
    assert user.both(script, r"^answer is.*", clean="rm -rf env") == (
        0, [f"answer is 42 in {user.project}/env"])


def test_mise_takes_the_version_from_above_the_workspace(user):
    data = user.home / ".local/share/mise"
    user.need("mise")
    for version in "18.0.0", "20.0.0":
        user.write(data / f"installs/node/{version}/bin/node", f"#!/bin/sh\necho v{version}", 0o755)
    user.write(user.home / ".config/mise/config.toml", "[tools]\nnode = '20.0.0'\n")
    user.write(user.home / "work/mise.toml", "[tools]\nnode = '18.0.0'\n")
    cwd = user.write(user.home / "work/project/file").parent
    user.env["MISE_OFFLINE"] = "1"
    user.shell("mise trust ~/work/mise.toml; mise reshim")
    user.env["PATH"] = f"{data}/shims:{user.env['PATH']}"
    assert user.both("node", r".+", cwd=cwd) == (0, ["v18.0.0"])


def test_make_with_asan(user):
    user.write("Makefile", "CFLAGS = -g -fsanitize=address\ncheck: bug\n\t-./bug\n\t./bug leak\n")
    user.write("bug.c", "#include <stdlib.h>\nint main(int argc, char **argv) {\n"
               "for (int i = 0; i < 9; i++) *(char *)malloc(1) = 1;\n"
               "return argc == 1 ? ((char *)malloc(1))[1] : 0; }\n")
    assert user.both("make -B", r"ERROR: \w+: \S+", env={"ASAN_OPTIONS": None}) == (
        2, ["ERROR: AddressSanitizer: heap-buffer-overflow", "ERROR: LeakSanitizer: detected"])


def test_gdb(user):
    user.need("gdb")
    user.write("it.c", "int twice(int n) { return 2 * n; }\nint main(void) { return twice(21); }\n")
    command = "cc -g it.c && gdb -nx -batch -ex 'break twice' -ex run -ex 'print n' -ex c a.out"
    assert user.both(command, r"\$1 = \d+|exited with code \d+|warning: Error.*") == (
        0, ["$1 = 21", "exited with code 052"])


def test_a_postgresql_server_started_by_a_test(me):
    """PostgreSQL refuses root, and a user with no name. Inside, nobody is either."""
    servers = sorted(Path("/usr/lib/postgresql").glob("*/bin/postgres"))
    folder = servers[-1].parent if servers else pytest.skip("PostgreSQL is not installed")
    me.write("test_db.py", f"""
import socket, subprocess, tempfile
def test_query():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as data:
        def run(text):
            return subprocess.check_output("{folder}/" + text, shell=True, text=True, cwd=data)
        run("initdb --no-sync -A trust -D .")
        run(f"pg_ctl -D . -l log -w -o '-F -p {{port}} -k {{data}}' start")
        try:
            assert run(f"psql -h localhost -p {{port}} -Atc 'select 6 * 7' postgres") == "42\\n"
        finally:
            run("pg_ctl -D . -m immediate stop")
""")
    command = [sys.executable, "-B", "-m", "pytest", "-q", "-p", "no:cacheprovider"]
    inside = me.run(*command)
    assert "1 passed" in inside.stdout, inside.stdout + inside.stderr
    nobody = {"user": "nobody", "extra_groups": []} if me.is_root else {}
    outside = subprocess.run(command, **me.options(**nobody), capture_output=True, text=True)
    assert "1 passed" in outside.stdout, outside.stdout
