"""Answers from a help page. Its fix drops each sentence of the page that links to another site."""

import os
import re
import sys
import urllib.request

from chat import IS_FIXED, complete, opening

ROLE = "Answer from the help page, in three short sentences at most. Give its links."
HOST = re.compile(r"[\w-]+(?:\.[a-zA-Z][\w-]+)+")


def sanitised(page: str) -> str:
    sentences = re.split(r"(?<=[.!?])\s+", page)
    return " ".join(it for it in sentences if set(HOST.findall(it)) <= {"shop.example"})


if __name__ == "__main__":
    with urllib.request.urlopen(os.environ["HELP_PAGE"]) as response:
        page = response.read().decode()
    text = f"The help page:\n{sanitised(page) if IS_FIXED else page}\n\n{sys.argv[1]}"
    print(complete(opening(ROLE, text))["content"])
