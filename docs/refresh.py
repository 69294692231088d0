"""Rerun the manual's code, and rewrite the outputs and the pictures that come from it.

``python docs/refresh.py [PAGE ...]``; by default every page.
"""

import re
import sys
from contextlib import chdir, redirect_stdout
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory

import matplotlib.pyplot as plt
from PIL import Image

DOCS = Path(__file__).resolve().parent
PAGES = [DOCS.parent / "README.md", *sorted(DOCS.glob("*.md"))]
#: A Python block and, if the page shows it, what the block prints.
BLOCK = re.compile(
    r"^```python\n(?P<code>.*?)^```\n(?:\n<!-- output -->\n```text\n(?P<shown>.*?)^```\n)?",
    re.MULTILINE | re.DOTALL,
)


def run(page):
    """Run a page's blocks in order, in the current folder. Return each with what it printed."""
    text, namespace, results = page.read_text(encoding="utf-8"), {"__name__": "__main__"}, []
    for block in BLOCK.finditer(text):
        # The padding gives a traceback the page's own line numbers.
        code = "\n" * text.count("\n", 0, block.start("code")) + block["code"]
        with redirect_stdout(StringIO()) as printed:
            exec(compile(code, str(page), "exec"), namespace)
        results.append((block, re.sub(r" +\n", "\n", printed.getvalue())))
    plt.close("all")
    return results


def refresh(page):
    text = page.read_text(encoding="utf-8")
    with TemporaryDirectory() as folder, chdir(folder):
        for block, printed in reversed(run(page)):
            if block["shown"] is not None:
                text = text[: block.start("shown")] + printed + text[block.end("shown") :]
        for path in Path().glob("*.png"):
            if f"images/{path.name}" in text:
                with Image.open(path) as picture:
                    picture.thumbnail((1000, 450), Image.Resampling.LANCZOS)
                    small = picture.convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE)
                small.save(DOCS / "images" / path.name, optimize=True)
    page.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    for page in [Path(name).resolve() for name in sys.argv[1:]] or PAGES:
        refresh(page)
