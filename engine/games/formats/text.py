"""Decodes the text of a user's file."""

import math
from collections.abc import Sequence

import charset_normalizer


def decode_text(content: bytes, legacy_encodings: Sequence[str]) -> str:
    """Decode UTF-8, UTF-16 or one of `legacy_encodings`, or raise ValueError."""
    encodings = ["utf_8", "utf_16", *legacy_encodings]
    # No threshold: a format's symbols, or a player's comments, must not count as a wrong decoding.
    matches = charset_normalizer.from_bytes(content, cp_isolation=encodings, threshold=math.inf)
    if (match := matches.best()) is None:
        raise ValueError(f"its encoding is none of {', '.join(encodings)}")
    return str(match)
