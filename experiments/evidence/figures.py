"""The figures of finished cells. They are kept in one small file, which outlives the runs."""

import json
import threading
from pathlib import Path
from typing import Any

FORMAT = 1


class Figures:
    def __init__(self, file: Path) -> None:
        self.file, self.lock = file, threading.Lock()
        stored: dict[str, Any] = {"format": FORMAT, "rows": {}}
        if file.exists():
            stored = json.loads(file.read_text())
        if stored["format"] != FORMAT:
            raise SystemExit(f"error: {file} has format {stored['format']}, and not {FORMAT}")
        self.rows: dict[str, dict[str, Any]] = stored["rows"]

    def get(self, row: str, cell: str) -> dict[str, Any]:
        found: dict[str, Any] = self.rows.get(row, {}).get(cell, {})
        return found

    def put(self, row: str, cell: str, figures: dict[str, Any]) -> None:
        with self.lock:
            self.rows.setdefault(row, {})[cell] = figures
            self.save()

    def forget(self, row: str) -> None:
        with self.lock:
            self.rows.pop(row, None)
            self.save()

    def save(self) -> None:
        draft = self.file.with_suffix(".partial")
        text = json.dumps({"format": FORMAT, "rows": self.rows}, indent=1, sort_keys=True)
        draft.write_text(text + "\n")
        draft.replace(self.file)
