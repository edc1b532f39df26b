import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

PROJECT = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text("utf-8"))


@pytest.mark.parametrize(
    ("system", "machine", "has_wheel"),
    [
        ("linux", "x86_64", True),
        ("win32", "AMD64", True),
        ("linux", "aarch64", False),
        ("darwin", "arm64", False),
        ("darwin", "x86_64", False),
        ("win32", "ARM64", False),
    ],
)
def test_cshogi_is_required_only_where_it_has_a_wheel(system, machine, has_wheel):
    requirements = map(Requirement, PROJECT["project"]["dependencies"])
    (marker,) = (entry.marker for entry in requirements if entry.name == "cshogi")
    assert marker.evaluate({"sys_platform": system, "platform_machine": machine}) == has_wheel
