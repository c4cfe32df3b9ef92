"""Files and folders, moved in and out of a sandbox by the Python package."""

import pytest

import test_python

dev, installed, python = test_python.dev, test_python.installed, test_python.python


def test_files_go_in_and_come_out_whole(python):
    python("""
        Path(".env").write_text("KEY=1")
        with hutch.Sandbox(draft="task") as box:
            for name, data in ("-", b""), ("-a/b c\\n$(d)", b"\\xff\\0"), ("big", os.urandom(9**7)):
                box.write(name, data)
                assert box.read(name) == data and not os.path.exists(name)
            raised(FileNotFoundError, box.read, "missing")
            raised(IsADirectoryError, box.read, "/tmp")
            assert raised(OSError, box.write, "/usr/x", bytes(1 << 22)).errno in (13, 30)
            assert "regular" in str(raised(hutch.HutchError, box.read, "/dev/zero"))
            assert "regular" in str(raised(hutch.HutchError, box.write, "/dev/null", "lost"))
            assert "hidden" in str(raised(PermissionError, box.read, ".env"))
            box.write("~/note", "home")
            assert box.run("cat ~/note").stdout == "home"
        raised(hutch.HutchError, box.read, "big")
    """)


def test_folders_go_in_and_come_out_with_no_link_to_the_host(python):
    python("""
        Path("from/sub").mkdir(parents=True)
        Path("from/sub/tool").write_text("echo ran")
        Path("from/sub/tool").chmod(0o755)
        with hutch.Sandbox() as box:
            box.upload("from", "/tmp/in")
            box.upload("from/sub/tool", "/tmp/in/copy")
            assert box.run("cd /tmp/in; ln -s /tmp/in/copy link; ./copy").stdout == "ran\\n"
            box.download("/tmp/in", "back")
            box.download("/tmp/in/link", "one")
            assert os.access("back/sub/tool", os.X_OK) and not os.path.islink("back/link")
            assert Path("back/link").read_text() == Path("one").read_text() == "echo ran"
            box.run("mkfifo /tmp/in/pipe")
            assert "pipe" in str(raised(hutch.HutchError, box.download, "/tmp/in", "no"))
            raised(FileNotFoundError, box.download, "/tmp/missing", "no")
        assert not list(Path().glob("no")) + list(Path().glob(".*.hutch"))
    """)


def test_data_of_the_wrong_type_starts_nothing(python):
    python("""
        Path("file").write_text("mine")
        with hutch.Sandbox() as box:
            for data in None, {}, {"a": 1}, ["line"]:
                assert "text or bytes" in str(raised(TypeError, box.write, "file", data))
            for run in hutch.run, box.run:
                error = raised(TypeError, run, "cat > file", input={"a": 1}, max_output=9)
                assert "text or bytes" in str(error)

        async def main():
            async with hutch.AsyncSandbox() as box:
                calls = (box.write("file", None), hutch.run_async("cat > file", input=["a"]),
                         box.run("cat > file", input=["a"], max_output=9))
                for outcome in await asyncio.gather(*calls, return_exceptions=True):
                    assert isinstance(outcome, TypeError)
                assert await box.read("file") == b"mine"
                await box.write("file", memoryview(b"abcd")[::2])
                assert await box.read("file") == b"ac"
        asyncio.run(main())
    """)


def test_reading_a_small_file_takes_little_memory(python):
    python("""
        import tracemalloc
        tracemalloc.start()
        with hutch.Sandbox() as box:
            assert box.read("/etc/passwd") and tracemalloc.get_traced_memory()[1] < 10 << 20
    """)


def test_a_file_that_is_uploaded_onto_itself_stays_whole(python):
    python("""
        Path("big").write_bytes(data := os.urandom(1 << 20))
        with hutch.Sandbox() as box:
            box.upload("big", "big")
            assert Path("big").read_bytes() == data
            for size in len(data), len(data) + 1:
                box.write("other", bytes(size))
                box.upload("big", "other")
                assert box.read("other") == data
    """)


def test_a_download_takes_read_only_folders_and_leaves_itself_out(python):
    python("""
        with hutch.Sandbox() as box:
            box.run("mkdir sub; echo x > sub/file; chmod 555 sub")
            box.download("sub", "../sub")
            box.download(".", "all")
        assert os.listdir("../sub") == os.listdir("all/sub") == ["file"]
        assert os.listdir("all") == ["sub"]
    """)


def test_a_download_follows_no_link_in_its_scratch_folder(python):
    python("""
        import tempfile
        (decoy := Path.home() / "decoy").write_text("mine")
        with hutch.Sandbox() as box:
            box.write("/tmp/file", "theirs")
            box.download("/tmp/file", "control")

            def planted(*arguments, make=tempfile.mkdtemp):
                assert box.run(["ln", "-s", decoy, (folder := make(*arguments)) + "/new"]).ok
                return folder
            tempfile.mkdtemp = planted
            raised(FileExistsError, box.download, "/tmp/file", "out")
        assert decoy.read_text() == "mine" and os.listdir() == ["control"]
    """)


def test_a_transfer_that_is_cut_short_is_an_error(python):
    python("""
        with hutch.Sandbox(file_size="1M", tmp_size="4M") as box:
            raised((OSError, hutch.HutchError), box.write, "/tmp/big", bytes(2 << 20))
        os.mkdir("bin")
        with hutch.Sandbox(path="bin") as box:
            for tool in "cat", "tar":
                box.run(f"echo 'echo half; kill -9 $$' > bin/{tool}; chmod +x bin/{tool}")
            raised(hutch.HutchError, box.read, "/etc/passwd")
            raised(hutch.HutchError, box.download, "/etc/passwd", "out")
        assert os.listdir() == ["bin"]
    """)


@pytest.mark.parametrize("member", ["../escaped", "link"])
def test_an_archive_from_inside_puts_nothing_beside_its_target(python, member):
    python(f"""
        import tarfile
        os.mkdir("bin")
        with tarfile.open("made.tar", "w") as archive:
            entry = tarfile.TarInfo({member!r})
            if entry.name == "link":
                entry.type, entry.linkname = tarfile.SYMTYPE, os.getcwd()
            archive.addfile(entry)
        Path("bin/tar").write_text("exec cat made.tar")
        Path("bin/tar").chmod(0o755)
        with hutch.Sandbox(path="bin") as box:
            raised(hutch.HutchError, box.download, "/tmp", "out")
        assert sorted(os.listdir()) == ["bin", "made.tar"]
    """)
