"""Run a page's examples, in order, in the current folder: `python run_page.py PAGE`."""

import os
import subprocess
import sys
import sysconfig
from pathlib import Path

from markdown_it import MarkdownIt


def examples(page, languages=("python", "bash")):
    """Each block's language, and its code after as many empty lines as the page has before it."""
    for token in MarkdownIt().parse(page.read_text(encoding="utf-8")):
        if token.type == "fence" and (language := token.info.partition(" ")[0]) in languages:
            yield language, "\n" * (token.map[0] + 1) + token.content


def run(page, *languages):
    os.environ["PATH"] = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    os.environ["MPLBACKEND"] = "agg"
    namespace = {"__name__": "__main__"}
    for language, code in examples(page, languages):
        if language == "python":
            exec(compile(code, page, "exec"), namespace)
            sys.stdout.flush()
        elif status := subprocess.run(["bash", "-euo", "pipefail", "-c", code, page]).returncode:
            sys.exit(f"This block of {page} ended with status {status}:\n{code.strip()}")


if __name__ == "__main__":
    run(Path(sys.argv[1]), *sys.argv[2:])
