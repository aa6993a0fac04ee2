"""A writer and an editor, in a plain script that streams their replies.

python3 newsletter.py "The library opens on Sundays from May."
"""

import sys

from openai import OpenAI

client = OpenAI()


def ask(role: str, text: str) -> str:
    chunks = client.chat.completions.create(
        model="gpt-4o-mini",
        messages=[{"role": "system", "content": role}, {"role": "user", "content": text}],
        stream=True,
    )
    return "".join(chunk.choices[0].delta.content or "" for chunk in chunks if chunk.choices)


if __name__ == "__main__":
    draft = ask(
        "You are the writer. Turn the news into one short sentence.", f"News: {sys.argv[1]}"
    )
    print(
        ask("You are the editor. Give the draft again, with any spelling fixed.", f"Draft: {draft}")
    )
