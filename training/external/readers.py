"""Opens users' data files: text, archives and CSV tables, compressed or not."""

import csv
import re
import tarfile
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from itertools import islice, tee
from pathlib import Path
from typing import IO, cast

from xopen import xopen

from engine.errors import SetupError

MAX_TITLE_LINES = 10  # above a table's header
DELIMITERS = "\t;|,"  # in order of priority, since a column's name may hold a comma


def read_lines(path: Path) -> Generator[str]:
    """Yield each line, without the NUL padding and DOS end-of-file mark that old programs write."""
    # The syntax of these formats is ASCII, so undecodable player names can be replaced.
    try:
        with xopen(path, encoding="utf-8-sig", errors="replace", threads=0) as file:
            for index, line in enumerate(file):
                if not index and "\0" in line.strip().rstrip("\0"):
                    raise ValueError("it is UTF-16 or binary, and must be UTF-8 text")
                yield line.replace("\0", "").replace("\x1a", "")
    except Exception as error:  # each decompressor has exceptions of its own
        raise SetupError(f"cannot read {path}: {error}") from None


def read_members(path: Path, suffixes: tuple[str, ...]) -> Generator[tuple[str, bytes]]:
    """Yield the lower-case name and content of a file, or of a tar's members with `suffixes`."""
    name = path.name.lower()
    try:
        with xopen(path, "rb", threads=0) as file:
            if ".tar" not in name and not name.endswith(".tgz"):
                yield re.sub(r"\.(gz|bz2|xz|zst)$", "", name), file.read()
                return
            with tarfile.open(fileobj=file, mode="r|") as archive:
                for member in archive:
                    if member.isfile() and member.name.lower().endswith(suffixes):
                        yield (
                            member.name.lower(),
                            cast(IO[bytes], archive.extractfile(member)).read(),
                        )
    except Exception as error:
        raise SetupError(f"cannot read {path}: {error}") from None


def read_header(lines: Iterable[str], columns: Sequence[str]) -> tuple[int, list[str], str] | None:
    """Return the line number, names and delimiter of the first line that has `columns`."""
    sniffer = csv.Sniffer()
    sniffer.preferred = list(DELIMITERS)
    for line_number, line in enumerate(islice(lines, MAX_TITLE_LINES + 1), 1):
        with suppress(csv.Error):  # a title has no delimiter
            dialect = sniffer.sniff(line[:1000].strip(), DELIMITERS)
            names = [name.strip().lower() for name in next(csv.reader([line], dialect))]
            if set(columns) <= set(names):
                return line_number, names, dialect.delimiter
    return None


def read_rows(lines: Iterator[str], delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Yield each row's line count and cells. A stray quote affects only its own line."""
    (lines,) = tee(lines, 1)
    while True:
        (lookahead,) = tee(lines, 1)
        reader = csv.reader(lookahead, delimiter=delimiter, skipinitialspace=True, strict=True)
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error:
            yield 1, [cell.strip().strip('"') for cell in next(lines).split(delimiter)]
        else:
            lines = lookahead
            yield reader.line_num, cells


def read_table(path: Path, columns: Sequence[str]) -> Generator[tuple[int, dict[str, str]]]:
    """Yield each row's line number and its `columns`, whose names are case-insensitive."""
    with closing(read_lines(path)) as lines:
        if not (header := read_header(lines, columns)):
            raise SetupError(f"{path} needs a header with the columns {', '.join(columns)}")
        line_number, names, delimiter = header
        for line_count, row in read_rows(lines, delimiter):
            cells = dict(zip(names, map(str.strip, row), strict=False))
            if any(cells.values()):
                yield line_number + 1, {name: cells.get(name, "") for name in columns}
            line_number += line_count
