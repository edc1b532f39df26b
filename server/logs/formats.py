"""`--log-format`. In neither format can text inside a record pass for another record."""

import logging

from pythonjsonlogger.core import RESERVED_ATTRS
from pythonjsonlogger.json import JsonFormatter

from server.settings import LogFormat

CONTINUATION_INDENT = "    "


class TextFormatter(logging.Formatter):
    """Indents all but a record's first line, since an exception's message may hold user input."""

    def format(self, record: logging.LogRecord) -> str:
        lines = super().format(record).split("\n")
        escaped_lines = (line if line.isprintable() else repr(line)[1:-1] for line in lines)
        return f"\n{CONTINUATION_INDENT}".join(escaped_lines)


def create_formatter(log_format: LogFormat) -> logging.Formatter:
    if log_format == "text":
        return TextFormatter("%(asctime)s %(levelname)s %(message)s")
    return JsonFormatter(
        ["levelname", "name", "message"],
        rename_fields={"levelname": "level", "name": "logger", "exc_info": "traceback"},
        reserved_attrs=[*RESERVED_ATTRS, "color_message"],  # uvicorn's copy for terminals
        timestamp=True,
    )


def configure_logging(log_format: LogFormat) -> None:
    """Send the records of all libraries, and Python's warnings, to stderr in `log_format`."""
    handler = logging.StreamHandler()
    handler.setFormatter(create_formatter(log_format))
    logging.basicConfig(handlers=[handler])
    logging.captureWarnings(True)
    for package in ("server", "engine", "uvicorn"):
        logging.getLogger(package).setLevel(logging.INFO)
