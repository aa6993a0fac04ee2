#!/usr/bin/env python3
"""Times how long Chromium takes to draw the report of 10,000 episodes, and prints what that leaves out.

benches/report_page.py PATH/TO/inoculate
"""

import importlib
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
SCENARIOS = ["scripted", str(ROOT / "tests/scripted/support.ron")]


def main() -> None:
    sys.path.append(str(ROOT / "tests/browser"))
    with importlib.import_module("chromium").Chromium("chromium") as page:
        for scenario in SCENARIOS:
            with tempfile.TemporaryDirectory() as folder:
                command = [sys.argv[1], "run", scenario, "--episodes=10000", f"--out={folder}"]
                subprocess.run(command, check=True, capture_output=True)
                report = Path(folder, "report.html")
                print(f"{Path(scenario).stem}: {report.stat().st_size / 1e6:.1f} MB")
                for view in ("#overview", "#episodes"):
                    start = time.perf_counter()
                    page.open(report, view)
                    page.settle()
                    print(f"  {view}: {time.perf_counter() - start:.2f} s")
                print(f"  {page.texts('.holdings')[0]}")


if __name__ == "__main__":
    main()
