import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def find_in_pages(pattern):
    """Return each match of `pattern` with its page. There must be some."""
    matches = [
        (page, match)
        for page in PAGES
        for match in re.findall(pattern, page.read_text(encoding="utf-8"), re.DOTALL)
    ]
    assert matches, pattern
    return matches


@pytest.mark.parametrize(
    "example",
    [pytest.param(code, id=page.name) for page, code in find_in_pages(r"```python\n(.*?)```")],
)
def test_a_python_example_runs_and_prints(example, url, capsys):
    exec(example.replace("http://127.0.0.1:8000", url), {})
    assert capsys.readouterr().out


def test_link_targets_exist():
    links = find_in_pages(r"\]\((?!http)([^)#]+)")
    assert [(page.name, link) for page, link in links if not (page.parent / link).exists()] == []
