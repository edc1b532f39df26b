"""The npm packages that `.ci/run` installs."""

import sys
from pathlib import Path

NODE_MODULES = Path(sys.prefix) / "node/node_modules"
