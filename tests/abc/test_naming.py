"""The terms by which reports and figures refer to models."""

from dataclasses import replace

import pytest
from matplotlib.text import Text
from support.abc_tables import simulate_mixture_table

import sewall
from sewall.abc import ModelNaming

NAMING = ModelNaming(
    noun="model",
    titles={"near": "the central model", "far": "the shifted model", "wide": "the diffuse model"},
    labels={"near": "Central", "far": "Shifted", "wide": "Diffuse"},
)


@pytest.fixture(scope="module", params=["network-forest", "forest", "rejection"])
def result(request):
    table, _ = simulate_mixture_table(300, 1)
    result = sewall.abc.choose(table, observed=table.head(1), method=request.param, trees=10, seed=1)
    return replace(result, naming=NAMING)


def test_report_uses_noun_and_titles(result):
    page = result.build_page()
    blocks = [block for section in page.sections for block in (section.title, *section.blocks)]
    paragraphs = [getattr(block, "caption", block) for block in (page.answer, *page.details, page.methods, *blocks)]
    assert not [text for text in paragraphs if isinstance(text, str) and "scenario" in text]
    assert f"{NAMING.titles[result.choices[0].chosen]} ({result.choices[0].chosen})" in page.answer


@pytest.mark.parametrize("name", ["probabilities", "confusion", "discriminants"])
def test_figures_use_labels(result, name):
    texts = {text.get_text() for text in result.plots()[name]().findobj(Text)}
    assert texts >= set(NAMING.labels.values())
    assert texts.isdisjoint(NAMING.labels)
