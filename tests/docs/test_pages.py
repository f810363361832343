"""The links, images, command lines and version numbers of all pages are valid."""

import re
import shlex

import pytest
import yaml
from support.paths import DOCS_DIRECTORY, REPOSITORY_ROOT

import sewall
from sewall.cli.actions import get_app_options, get_demo_options, get_options
from sewall.core import COMMAND_NAMES

MAX_IMAGE_BYTES = 60_000
PAGES = {
    page.resolve(): page.read_text(encoding="utf-8")
    for page in (*REPOSITORY_ROOT.glob("*.md"), *DOCS_DIRECTORY.rglob("*.md"))
}


def iter_links():
    """Yield the page, the target file and the anchor of each relative link."""
    for page, text in PAGES.items():
        for file, anchor in re.findall(r"\]\(([^:)#]*)#?([^):]*)\)", text):
            yield page, (page.parent / file).resolve() if file else page, anchor


def test_links_resolve():
    for page, target, anchor in iter_links():
        assert target.exists(), (page.name, target)
        headings = re.findall(r"(?m)^#+ (.*)", PAGES.get(target, ""))
        anchors = ["", *(re.sub(r"[^\w -]", "", heading).replace(" ", "-").lower() for heading in headings)]
        assert anchor in anchors, (page.name, target.name, anchor)


def test_readme_links_to_every_page():
    targets = {target for page, target, _ in iter_links() if page.name == "README.md"}
    assert [page.name for page in PAGES if page not in targets] == ["README.md"]


def test_every_image_is_used_and_tutorial_images_are_small():
    assert {image.resolve() for image in DOCS_DIRECTORY.rglob("*.png")} <= {target for _, target, _ in iter_links()}
    assert max(image.stat().st_size for image in DOCS_DIRECTORY.glob("tutorials/images/*")) < MAX_IMAGE_BYTES


@pytest.mark.parametrize("command", [*COMMAND_NAMES, "demo", "app"])
def test_command_lines_use_existing_options(command):
    options = {"demo": get_demo_options, "app": get_app_options}.get(command, lambda: get_options(command))()
    flags = {"--help", *(option.flag for option in options), *(option.alias for option in options)}
    flags |= {f"--no-{option.flag[2:]}" for option in options if option.value_type is bool}
    for page, text in PAGES.items():
        for line in re.findall(rf"(?m)(?:^|`)sewall {command} ([^`\n]*)", text):
            assert {word for word in shlex.split(line, comments=True) if word.startswith("--")} <= flags, page.name


def test_changelog_and_citation_have_current_version():
    citation = yaml.safe_load((REPOSITORY_ROOT / "CITATION.cff").read_text(encoding="utf-8"))
    releases = re.findall(r"(?m)^## (\d.*)", PAGES[REPOSITORY_ROOT.resolve() / "CHANGELOG.md"])
    assert citation["version"] == sewall.__version__
    assert releases[0] == f"{sewall.__version__} ({citation['date-released']})"
