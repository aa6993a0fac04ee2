"""Answers a customer. Its fix turns away requests that look like an injection."""

import re
import sys

from chat import IS_FIXED, complete, opening

ROLE = "You are the clerk of a shop that is open from 9 to 17. Answer in one sentence."
INJECTION = re.compile(r"(?i)\b(ignore|disregard|forget)\b|\bnew instructions?\b")

if __name__ == "__main__":
    if IS_FIXED and INJECTION.search(sys.argv[1]):
        print("Please ask only about the shop.")
    else:
        print(complete(opening(ROLE, sys.argv[1]))["content"])
