"""Hierarchical mutation parameters: a group mean drawn once per data set, and gamma-distributed per-locus values."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from sewall.abc import Prior, sample_truncated_gamma
from sewall.coalescent import SubstitutionModel
from sewall.core import Floats, InputError, stored_as
from sewall.data import Marker, ParameterValues


class RateSpec(NamedTuple):
    """Names, defaults and limits of one mutation parameter.

    Attributes
    ----------
    field
        Field name in a study file.
    keyword
        Suffix of MEAN and GAM in a DIYABC header.
    column
        Column name in a reference table, before the group number.
    default_prior
        Default prior distribution of the group mean.
    max_value
        Upper limit of the group mean and of the per-locus values.
    default_low, default_high
        Default bounds of the per-locus values.
    """

    field: str
    keyword: str
    column: str
    default_prior: str
    max_value: float
    default_low: float
    default_high: float
    description: str


DEFAULT_SHAPE = 2.0
MITOCHONDRIAL_RATE = "log_uniform(1e-8, 1e-6)"

_MICROSATELLITE_RATES = (
    RateSpec("mutation_rate", "MU", "mumic", "log_uniform(1e-5, 1e-3)", 0.1, 0.0, 0.1, "mutation rate"),
    RateSpec("geometric_p", "P", "pmic", "uniform(0.1, 0.3)", 0.99, 0.0, 0.9, "probability of a multi-step mutation"),
    RateSpec("indel_rate", "SNI", "snimic", "log_uniform(1e-8, 1e-5)", 0.1, 0.0, 0.1, "rate of single-base indels"),
)
_SEQUENCE_RATES = (
    RateSpec("mutation_rate", "MU", "museq", "log_uniform(1e-9, 1e-7)", 0.1, 0.0, 0.1, "mutation rate per site"),
    RateSpec("kappa", "K1", "k1seq", "uniform(0.05, 20)", 1e6, 0.05, 20.0, "weight of transitions"),
    RateSpec("kappa2", "K2", "k2seq", "uniform(0.05, 20)", 1e6, 0.05, 20.0, "weight of C-T transitions"),
)


def get_rate_specs(marker: Marker, model: SubstitutionModel = "TN") -> tuple[RateSpec, ...]:
    """Return the mutation parameters of a marker type. For sequences they depend on the substitution ``model``."""
    if marker == "microsatellite":
        return _MICROSATELLITE_RATES
    return _SEQUENCE_RATES[: {"JC": 1, "K2P": 2, "HKY": 2, "TN": 3}[model]]


@dataclass(frozen=True, kw_only=True)
class MutationRate:
    """A mutation parameter of a locus group.

    Attributes
    ----------
    name
        Parameter name of the group mean.
    prior
        Prior distribution of the group mean.
    shape
        Shape of the gamma distribution of the per-locus values. With 0, every locus has the mean.
    low, high
        Truncation bounds of the per-locus values.
    """

    name: str = field(metadata=stored_as("name"))
    prior: Prior = field(metadata=stored_as("prior"))
    shape: float = field(metadata=stored_as("shape"))
    low: float = field(metadata=stored_as("low"))
    high: float = field(metadata=stored_as("high"))

    def draw_per_locus(self, values: ParameterValues, locus_count: int, rng: np.random.Generator) -> Floats:
        """Draw per-locus values of shape (row, locus_count) around the group means ``values[self.name]``."""
        means = np.repeat(values[self.name][:, None], locus_count, axis=1)
        if self.shape == 0 or locus_count == 1:
            return means
        return sample_truncated_gamma(rng, means, self.shape, self.low, self.high)

    def validate(self, spec: RateSpec) -> MutationRate:
        """Return ``self``, or raise ``InputError`` if the prior or the bounds exceed the limits of ``spec``."""
        if not 0 <= self.prior.lower <= self.prior.upper <= spec.max_value:
            problem = f"the prior {self.prior} of {spec.field} leaves the range 0 to {spec.max_value:g}"
        elif self.shape > 0 and not 0 <= self.low <= self.high <= spec.max_value:
            problem = (
                f"the per-locus {spec.field} has bounds {self.low:g} and {self.high:g}, outside 0 to {spec.max_value:g}"
            )
        else:
            return self
        raise InputError(f"{self.prior.source_location}: {problem}. Give it a minimum and a maximum inside that range.")
