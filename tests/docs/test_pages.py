import subprocess
import sys
from pathlib import Path

import pytest

from tests.docs import run_page

ROOT = Path(__file__).parents[2]
# The README's shell commands install the package, and run these very tests.
LANGUAGES = {ROOT / "README.md": ("python",)} | dict.fromkeys(
    sorted((ROOT / "docs").rglob("*.md")), ("python", "bash")
)


def run(page, languages, folder):
    command = [sys.executable, run_page.__file__, page, *languages]
    return subprocess.run(
        command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=300
    )


@pytest.mark.long
@pytest.mark.parametrize(
    "page",
    [page for page, languages in LANGUAGES.items() if any(run_page.examples(page, languages))],
    ids=lambda page: page.stem,
)
def test_the_examples_run(page, tmp_path):
    done = run(page, LANGUAGES[page], tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr


def test_blocks_share_a_folder_and_names_and_a_failure_gives_its_line(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "```python\nname = 'a.txt'\n```\n"
        "- A list:\n\n  ```bash\n  echo made > a.txt\n  ```\n"
        "```text\nnot code\n```\n"
        "```python\nraise KeyError(open(name).read().strip())\n```\n"
    )
    done = run(page, ("python", "bash"), tmp_path)
    assert done.returncode == 1
    assert 'page.md", line 13' in done.stderr
    assert "KeyError: 'made'" in done.stderr


def test_a_failure_early_in_a_shell_block_counts(tmp_path):
    (page := tmp_path / "page.md").write_text("```bash\nfalse | cat\ntrue\n```\n")
    assert "ended with status 1" in run(page, ("bash",), tmp_path).stderr
