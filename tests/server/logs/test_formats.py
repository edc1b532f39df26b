"""A record stays one record, whatever text it holds."""

import json
import logging

from server.logs.formats import create_formatter

FORGED_LINE = "2030-01-01 00:00:00,000 INFO forged"
USER_TEXT = "".join(prefix + FORGED_LINE for prefix in ("\n", "\r", "\x85", "\u2028", "\x1b[2K"))


def format_failure(log_format):
    error = ValueError(USER_TEXT)
    exc_info = ValueError, error, None
    record = logging.LogRecord("server", logging.ERROR, "", 0, "%s", (USER_TEXT,), exc_info)
    return create_formatter(log_format).format(record)


def test_text_indents_further_lines_and_escapes_control_characters():
    first_line, *other_lines = format_failure("text").splitlines()
    assert first_line.endswith(" ERROR ")
    assert len(other_lines) == 3
    assert all(line.startswith("    ") and line.isprintable() for line in other_lines)


def test_json_is_one_line_that_keeps_the_text():
    (line,) = format_failure("json").splitlines()
    record = json.loads(line)
    assert list(record) == ["level", "logger", "message", "traceback", "timestamp"]
    assert (record["message"], record["traceback"]) == (USER_TEXT, f"ValueError: {USER_TEXT}")
