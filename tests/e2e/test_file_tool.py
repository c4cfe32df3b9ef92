"""The sizes at which the file tools stop, and that a file is whole after a refusal."""

import os

import pytest

from mcp_client import Client, text_of

MIB = 1 << 20


@pytest.mark.parametrize("tool", ["edit_file", "write_file"])
@pytest.mark.parametrize("size", [4096, 4097])
def test_a_file_over_the_file_size_is_changed_whole_or_not_at_all(user, tool, size):
    wanted = ("0123456789" * 500)[:size]
    file = user.write("f", "old " + wanted)
    words = dict(old="old ", new="") if tool == "edit_file" else dict(content=wanted)
    with Client(user, "--file-size", "4K") as client:
        said = text_of(client.call(tool, path="f", **words))
    fits = size <= 4096
    assert ("too large" not in said, file.read_text()) == (fits, "old " * (not fits) + wanted)


@pytest.mark.parametrize("over", [0, 1])
def test_the_largest_picture_and_the_largest_file_to_edit(user, over):
    os.truncate(user.write("p.png", b"\x89PNG\r\n\x1a\n"), 3_750_000 + over)
    os.truncate(file := user.write("f"), 64 * MIB - 3 + over)
    with file.open("a") as end:
        end.write("old")
    with Client(user) as client:
        [picture] = client.call("read_file", path="p.png")["content"]
        edited = text_of(client.call("edit_file", path="f", old="old", new="new"))
    assert "scale it down" in picture["text"] if over else picture["type"] == "image"
    assert ("over 64 MiB" if over else "Edited") in edited
    assert file.read_bytes().endswith(b"old" if over else b"new")


@pytest.mark.parametrize("start", ["", "a", "ab"])
def test_a_long_line_is_cut_between_characters(user, start):
    user.write("f", start + "語" * 20000)
    with Client(user) as client:
        said = "".join(part["text"] for part in client.call("read_file", path="f")["content"])
    assert "Only the first" in said and "UTF-8" not in said and "\ufffd" not in said
