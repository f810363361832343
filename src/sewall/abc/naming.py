"""The terms by which reports and figures refer to the models of a reference table."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True, kw_only=True)
class ModelNaming:
    """How prose and figures name the models. Tables and ``result.json`` always have the names in the table.

    Attributes
    ----------
    noun
        The lower-case noun for one model.
    process_noun
        The noun for the real process that the models describe.
    titles
        Descriptive names that replace the noun in headlines, by model name.
    labels
        Short names that replace the model names in figures, by model name.
    """

    noun: str = "scenario"
    process_noun: str = "history"
    titles: Mapping[str, str] = field(default_factory=dict)
    labels: Mapping[str, str] = field(default_factory=dict)

    def format_name(self, name: str) -> str:
        """Return the phrase for a model in a sentence.

        >>> ModelNaming().format_name("3"), ModelNaming(titles={"bm": "Brownian motion"}).format_name("bm")
        ('scenario 3', 'Brownian motion (bm)')
        """
        return f"{self.titles[name]} ({name})" if name in self.titles else f"{self.noun} {name}"

    def get_label(self, name: str) -> str:
        """Return the label of a model in a figure."""
        return self.labels.get(name, name)


SCENARIO_NAMING = ModelNaming()
