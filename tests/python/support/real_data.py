"""Where the real graphs are. Tests that read one skip without it."""

import os
from pathlib import Path

DATA = Path(os.environ.get("GRAPHBOLT_DATA") or Path(__file__).resolve().parents[4] / "shared/data")
FIXTURES = Path(__file__).resolve().parents[2] / "fixtures"
