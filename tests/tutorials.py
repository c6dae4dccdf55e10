"""Run the tutorials from a wheel, outside the checkout, and write their real output into them.

`python -m tests.tutorials` runs all three, and further arguments choose some by their file names. Each ```sh block is
run, and what it prints replaces the next ```text block. A ```python block is saved under the name in its first line.
"""

import os
import re
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

from tests.support import ROOT

TUTORIALS = sorted((ROOT / "docs" / "tutorials").glob("*.md"))
BLOCK = re.compile(r"^```(?P<language>\w+)\n(?P<text>.*?)^```$", re.DOTALL | re.MULTILINE)


def wrapped(line):
    """`train` wraps its paragraphs only in a terminal. This does the same for its captured output."""
    return textwrap.fill(line, 100, break_long_words=False, break_on_hyphens=False) if len(line) > 100 else line


def followed(page, run):
    """Follow a tutorial in the current folder, and return its text with the output that `run` gave for its commands."""
    output = ""

    def follow(block):
        nonlocal output
        if block["language"] == "python":
            Path(block["text"].splitlines()[0].removeprefix("# ")).write_text(block["text"])
        elif block["language"] == "sh":
            output = run(block["text"])
        elif block["language"] == "text":
            lines = [wrapped(line.rstrip()) for line in output.strip("\n").splitlines()]
            return "\n".join(["```text", *lines, "```"])
        return block[0]

    return BLOCK.sub(follow, page.read_text())


def install_wheel(folder):
    """Build the wheel, install it alone into this folder, and return an environment in which it is the one used."""
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder], cwd=ROOT, check=True)
    packages = folder / "site-packages"
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", packages]
    subprocess.run([*install, *folder.glob("*.whl")], check=True)
    return os.environ | {
        "PYTHONPATH": str(packages),
        "PATH": f"{packages / 'bin'}{os.pathsep}{os.environ['PATH']}",
        "LEAKBOARD_CACHE": str(folder / "cache"),
    }


def main(names):
    with tempfile.TemporaryDirectory() as temporary:
        environment = install_wheel(Path(temporary))

        def run(commands):
            print(commands, end="", flush=True)
            done = subprocess.run(["bash", "-e", "-c", commands], env=environment, stdout=subprocess.PIPE, text=True)
            if done.returncode:
                sys.exit(f"{done.stdout}\nThe command exited with {done.returncode}.")
            return done.stdout

        for page in TUTORIALS:
            if not names or page.stem in names:
                os.chdir(tempfile.mkdtemp(dir=temporary))
                page.write_text(followed(page, run))
        os.chdir(ROOT)


if __name__ == "__main__":
    main(sys.argv[1:])
