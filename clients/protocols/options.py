"""An option of UCI or USI: its declaration, and the validation of `setoption`."""

import re
from dataclasses import dataclass
from typing import Any

from engine.errors import quote


@dataclass
class Option:
    name: str
    value: Any  # int for a spin, bool for a check, str for a combo or a string
    allowed_values: range | tuple[str, ...] | None = None

    def format_declaration(self) -> str:
        allowed = self.allowed_values
        if isinstance(allowed, range):
            definition = f"spin default {self.value} min {allowed[0]} max {allowed[-1]}"
        elif isinstance(self.value, bool):
            definition = f"check default {str(self.value).lower()}"
        elif allowed:
            definition = " var ".join([f"combo default {self.value}", *allowed])
        else:
            definition = f"string default {self.value}"
        return f"option name {self.name} type {definition}"

    def set_value(self, text: str) -> None:
        """Parse `text` as the new value, or raise ValueError."""
        allowed = ("false", "true") if isinstance(self.value, bool) else self.allowed_values
        if isinstance(allowed, range):
            if not re.fullmatch(r"\+?\d{1,9}", text) or int(text) not in allowed:
                bounds = f"from {allowed[0]} to {allowed[-1]}"
                raise ValueError(f"{self.name} must be {bounds}, got {quote(text)}")
            self.value = int(text)
        elif allowed is None:
            self.value = text
        elif text.lower() not in allowed:
            raise ValueError(f"{self.name} must be {' or '.join(allowed)}, got {quote(text)}")
        else:
            self.value = text.lower() == "true" if isinstance(self.value, bool) else text.lower()
