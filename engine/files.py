"""How the product replaces a file: only its own, atomically, through symlinks, with its mode kept.

New content goes to a staged file beside the target, and a rename then commits it.
"""

import errno
import glob
import os
import re
import secrets
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO

from engine.errors import SetupError

SIGNATURE_SEARCH_BYTES = 1 << 20
DEFAULT_MODE = 0o666  # before the umask


def check_replaceable(path: Path, signature: bytes, description: str) -> None:
    """Raise SetupError if the file `path` has content, and the regex `signature` is not in it.

    `description` names what the product writes there, such as "a training report".
    """
    if not path.is_file():
        return
    with path.open("rb") as file:
        content = file.read(SIGNATURE_SEARCH_BYTES)
    if content and not re.search(signature, content):
        raise SetupError(f"{path} exists and is not {description}; move it or choose another path")


def list_staged_files(path: Path) -> list[Path]:
    """Return the staged files of `path`, both those being written and those that a crash left."""
    target = path.resolve()
    return list(target.parent.glob(f".{glob.escape(target.name)}.????????.staged"))


def remove_staged_files(path: Path) -> None:
    for staged_path in list_staged_files(path):
        staged_path.unlink(missing_ok=True)


def copy_permissions(status: os.stat_result, path: Path) -> None:
    """Give `path` the mode in `status`, and its group and owner if this process may."""
    if sys.platform != "win32":
        with suppress(OSError):
            os.chown(path, -1, status.st_gid)
            os.chown(path, status.st_uid, -1)
    with suppress(PermissionError):  # a file system without modes, such as FAT
        path.chmod(stat.S_IMODE(status.st_mode))


@contextmanager
def stage_file(path: Path, mode: int = DEFAULT_MODE) -> Iterator[BinaryIO]:
    """Yield a new staged file for `path`, which an error in the block removes.

    It has the permissions of `path`, or `mode` if that does not exist.
    """
    target = path.resolve()
    status = target.stat() if target.exists() else None
    if status and not os.access(target, os.W_OK):  # a rename would ignore this
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(path))
    staged_path = target.with_name(f".{target.name}.{secrets.token_hex(4)}.staged")
    opener = partial(os.open, mode=0o600 if status else mode)
    try:
        with open(staged_path, "xb", opener=opener) as file:
            if status:
                copy_permissions(status, staged_path)
            yield file
            file.flush()
            os.fsync(file.fileno())
    except BaseException as error:
        staged_path.unlink(missing_ok=True)
        if isinstance(error, OSError) and str(error.filename) == str(staged_path):
            error.filename = str(path)  # the name that the user knows
        raise


def commit_file(staged_path: Path, path: Path) -> None:
    staged_path.replace(path.resolve())


@contextmanager
def write_atomically(path: Path, mode: int = DEFAULT_MODE) -> Iterator[BinaryIO]:
    """Yield a file that replaces `path` once the block has ended without an error.

    `mode` applies if `path` does not exist. A device or a pipe is written directly.
    """
    if path.exists() and not path.is_file():
        with path.open("wb") as device:
            yield device
        return
    remove_staged_files(path)
    with stage_file(path, mode) as file:
        yield file
    commit_file(Path(file.name), path)


def append_content(path: Path, content: bytes) -> None:
    """Append all of `content` or, after an error such as a full disk, none of it.

    Unlike replacing the file, this keeps what other processes append to it meanwhile.
    """
    with lock_writers(path.parent):
        size = path.stat().st_size if path.is_file() else 0
        try:
            with path.open("ab") as file:
                file.write(content)
        except OSError:
            with suppress(OSError):
                os.truncate(path, size)
            raise


def write_files_atomically(directory: Path, contents: dict[str, bytes], index_name: str) -> None:
    """Replace several files as one. `contents[index_name]` holds the checksums of the others.

    Replacing the index commits them all. Until each of the others has been renamed, a reader
    finds it among `read_versions`. Other files in `directory` are not touched.
    """
    directory.resolve().mkdir(parents=True, exist_ok=True)
    with lock_writers(directory):
        staged_paths = {}
        for name, content in contents.items():
            with stage_file(directory / name) as file:
                file.write(content)
            staged_paths[name] = Path(file.name)
        for name in sorted(contents, key=lambda name: name != index_name):
            commit_file(staged_paths[name], directory / name)
            remove_staged_files(directory / name)


def read_versions(path: Path) -> Iterator[bytes]:
    """Yield the content of each staged file of `path`, and then its own.

    In this order, a concurrent rename cannot hide a version.
    """
    for staged_path in list_staged_files(path):
        with suppress(OSError):
            yield staged_path.read_bytes()
    yield path.read_bytes()


@contextmanager
def lock_writers(directory: Path) -> Iterator[None]:
    """Wait for the other writers of `directory`, if its file system can lock a directory."""
    if sys.platform == "win32":
        yield
        return
    import fcntl

    descriptor = os.open(directory, os.O_RDONLY)
    try:
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)
