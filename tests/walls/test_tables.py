"""The tables of walls stay true to the code and the tests."""

import pytest

from harness import REPOSITORY
from remove import read_walls, without


@pytest.mark.parametrize("wall", read_walls(), ids=lambda wall: wall.name)
def test_the_wall_can_be_removed_and_has_its_test(wall):
    source = (REPOSITORY / wall.file).read_text()
    assert without(wall, source) != source
    file, name = wall.test.split("[")[0].split("::")
    assert f"def {name}(" in (REPOSITORY / "tests/e2e" / file).read_text()
