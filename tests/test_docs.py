"""Runs each page's examples in an empty folder, in the order of the page."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r'^```(\w*)(?: title="([^"]+)")?\n(.*?)^```$', re.DOTALL | re.MULTILINE)

# Commands run inside the page's one process, which spares each of them the imports.
PRELUDE = """
def _command(arguments):
    import sys
    from latent_gym.cli import main
    sys.argv = arguments
    try:
        main()
    except SystemExit as stop:
        assert not stop.code, f"{arguments} ended with status {stop.code}"
"""


def script_of(page):
    parts = []
    for language, title, body in BLOCK.findall(page.read_text("utf-8")):
        if title:
            parts.append(f"__import__('pathlib').Path({title!r}).write_text({body!r}, 'utf-8')")
        elif language == "python":
            parts.append(body)
        elif language == "bash":
            lines = body.replace("\\\n", " ").splitlines()
            commands = [shlex.split(line, comments=True) for line in lines if line.startswith("latent-gym ")]
            parts += [f"_command({command!r})" for command in commands]
    return "\n".join(parts)


def name_of(page):
    return str(page.relative_to(ROOT))


@pytest.mark.parametrize("page", [page for page in PAGES if script_of(page)], ids=name_of)
def test_examples_run(page, tmp_path):
    (tmp_path / "page.py").write_text(PRELUDE + script_of(page), "utf-8")
    environment = os.environ | {"MPLBACKEND": "Agg"}
    done = subprocess.run(
        [sys.executable, "page.py"], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    if page.name == "own-agent.md":
        report = (tmp_path / "runs/mine/report.html").read_text("utf-8")
        assert all(agent in report for agent in ("QLearning", "spectral-ucrl", "ppo"))


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(
        r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", BLOCK.sub("", page.read_text("utf-8"))
    ):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings], (
                anchor
            )
