"""What all commands have in common."""

import sys
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
COMMAND_MODULES = [
    f"{package}.{path.stem}"
    for package in ("engine", "server", "clients", "training")
    for path in sorted((ROOT / package).glob("*.py"))
    if 'if __name__ == "__main__":' in path.read_text("utf-8")
]


@pytest.mark.parametrize("module_name", COMMAND_MODULES)
def test_a_command_prints_its_version(module_name, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [module_name, "--version"])
    with pytest.raises(SystemExit) as exit_info:
        import_module(module_name).main()
    assert exit_info.value.code == 0
    assert capsys.readouterr().out == f"muzero-server {version('muzero-server')}\n"
