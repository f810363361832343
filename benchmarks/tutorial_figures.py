"""Run the commands of the tutorials as written, and redraw their images. Arguments name tutorials; by default all.

An image ``images/DIRECTORY.FIGURE.png`` is a reduced copy of ``DIRECTORY/figures/FIGURE.png``. The commands run in the
working directory, so start this in an empty one, with ``sewall`` on ``PATH``.
"""

import re
import subprocess
import sys
from pathlib import Path

from PIL import Image

TUTORIAL_DIRECTORY = Path(__file__).resolve().parents[1] / "docs" / "tutorials"
MAX_IMAGE_SIZE = 800, 520  # pixels
COLOUR_COUNT = 128


def redraw_images(page: Path) -> None:
    text = page.read_text(encoding="utf-8")
    subprocess.run(["bash", "-exc", "".join(re.findall(r"```sh\n(.*?)```", text, re.DOTALL))], check=True)
    for name in re.findall(r"\]\(images/(.+?)\)", text):
        directory, file_name = name.split(".", 1)
        image = Image.open(Path(directory, "figures", file_name)).convert("RGB")
        image.thumbnail(MAX_IMAGE_SIZE, Image.Resampling.LANCZOS)
        image.quantize(COLOUR_COUNT, Image.Quantize.MAXCOVERAGE).save(page.parent / "images" / name, optimize=True)


if __name__ == "__main__":
    for name in sys.argv[1:] or sorted(page.stem for page in TUTORIAL_DIRECTORY.glob("*.md")):
        redraw_images(TUTORIAL_DIRECTORY / f"{name}.md")
