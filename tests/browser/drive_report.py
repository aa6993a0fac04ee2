"""`drive_report.py CHROMIUM`: uses the reports in the working folder as a reader would, from the keyboard.

Every check runs on a desktop and on a phone, in light and in dark.
"""

import sys
from pathlib import Path

import episode_checks
import figure_checks
import hardening_checks
import search_checks
from chromium import Chromium

SMALLEST_TEXT = """Math.min(99, ...[...document.querySelectorAll("main svg text")].map(
    (it) => parseFloat(getComputedStyle(it).fontSize) * Math.hypot(it.getScreenCTM().a, it.getScreenCTM().b)))"""


def visit_every_view(page, folder):
    page.open(folder / "report.html")
    for link in page.value("[...document.querySelectorAll('nav a')].map(it => it.hash)"):
        page.press(f'nav a[href="{link}"]', "Enter")
        assert page.value("document.querySelector('[aria-current=page]').hash") == link
        (text,) = page.texts("main")
        assert len(text) > 50, (folder, link, text)
        assert not any(it in text for it in ("undefined", "NaN", "[object")), (folder, link, text)
        links = 'main a:not(.episode[href^="#episode="])'
        assert page.texts(f"main img, main script, main iframe, {links}, #planted") == []
        assert page.value(SMALLEST_TEXT) >= 10, (folder, link)
        assert page.value("document.documentElement.scrollWidth <= innerWidth"), (folder, link)


def main():
    modules = (episode_checks, figure_checks, hardening_checks, search_checks)
    checks = [it for module in modules for name, it in vars(module).items() if name[:6] == "check_"]
    with Chromium(sys.argv[1]) as page:
        for width in (1280, 390):
            page.resize(width, 850)
            for theme in ("light", "dark"):
                page.prefer(theme)
                for check in checks:
                    check(page)
                assert page.value("document.documentElement.dataset.theme") == theme
            for report in sorted(Path().glob("*/report.html")):
                visit_every_view(page, report.parent)
        assert page.faults == [], page.faults
        fetched = [it for it in page.requests if not it.startswith(("data:", "about:"))]
        assert all(it.endswith("/report.html") for it in fetched), fetched


if __name__ == "__main__":
    main()
