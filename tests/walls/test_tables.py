"""The tables of walls stay true to the code, the tests and the security page."""

import pytest

from harness import REPOSITORY
from remove import read_walls, without


@pytest.mark.parametrize("wall", read_walls(), ids=lambda wall: wall.name)
def test_the_wall_can_be_removed_and_has_its_test(wall):
    source = (REPOSITORY / wall.file).read_text()
    assert without(wall, source) != source
    file, name = wall.test.split("[")[0].split("::")
    assert f"def {name}(" in (REPOSITORY / "tests/e2e" / file).read_text()
    assert f"| {wall.name} | `{file}::{name}` |" in (REPOSITORY / "docs/security.md").read_text()
