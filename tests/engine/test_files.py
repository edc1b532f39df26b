import os
import stat

import pytest

from engine import SetupError
from engine.files import check_replaceable, stage_file, write_atomically


def write_content(path, content, **options):
    with write_atomically(path, **options) as file:
        file.write(content)


def test_a_symlink_and_the_mode_of_its_target_are_kept(tmp_path):
    target = tmp_path / "[a] target"
    link = tmp_path / "link"
    link.symlink_to(target)
    write_content(link, b"old", mode=0o600)
    assert stat.S_IMODE(target.stat().st_mode) == 0o600
    target.chmod(0o660)
    with stage_file(link):  # as a crash leaves it
        pass
    write_content(link, b"new")
    assert (target.read_bytes(), stat.S_IMODE(target.stat().st_mode)) == (b"new", 0o660)
    assert link.is_symlink()
    assert set(tmp_path.iterdir()) == {link, target}


def test_an_error_leaves_the_old_content_and_no_other_file(tmp_path):
    write_content(tmp_path / "file", b"old")
    with pytest.raises(TypeError):
        write_content(tmp_path / "file", "not bytes")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]
    with pytest.raises(FileNotFoundError, match=r"missing.file'"):
        write_content(tmp_path / "missing" / "file", b"new")


@pytest.mark.skipif(os.name != "posix", reason="needs a named pipe")
def test_a_pipe_is_written_and_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with os.fdopen(os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write_content(tmp_path / "pipe", b"content")
        assert reader.read() == b"content"


def test_only_an_empty_file_or_one_with_the_signature_is_replaceable(tmp_path):
    path = tmp_path / "file"
    for content in (b"", b"a report, version 1"):
        path.write_bytes(content)
        check_replaceable(path, rb"version \d", "a report")
    path.write_bytes(b"notes")
    with pytest.raises(SetupError, match="file exists and is not a report"):
        check_replaceable(path, rb"version \d", "a report")
