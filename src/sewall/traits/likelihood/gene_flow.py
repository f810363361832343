"""The likelihood-ratio test of gene flow during speciation."""

import math
from typing import NamedTuple

from sewall.traits.intervals import MIGRATION_SIGNIFICANCE_LEVEL
from sewall.traits.likelihood.gls import TreeLikelihood
from sewall.traits.likelihood.model_fit import ModelFit
from sewall.traits.models.gaussian import ERROR_VARIANCE
from sewall.traits.models.migration import MigrationAfterSplit, MigrationProcess
from sewall.traits.models.processes import OrnsteinUhlenbeck


class GeneFlowTest(NamedTuple):
    """The result of ``run_gene_flow_test``.

    Attributes
    ----------
    p
        The larger of the p-values against the two null models.
    m0
        Initial migration rate of the fit, per unit of tree time.
    gain_over_ou, gain_over_isolation
        Log-likelihood ratios against instantaneous speciation, and against isolation from the start of each branch.
    ou_alpha
        Estimate of ``alpha`` under OU without gene flow.
    truncated_fraction
        Fraction of the gene flow after a split that the model omits; None for gene flow before a split.
    """

    p: float
    m0: float
    gain_over_ou: float
    gain_over_isolation: float
    ou_alpha: float
    truncated_fraction: float | None

    @property
    def is_detected(self) -> bool:
        return self.p < MIGRATION_SIGNIFICANCE_LEVEL

    def to_dict(self) -> dict[str, float | None]:
        """Return the entry ``gene_flow_test`` of ``result.json``."""
        return {
            "p": self.p,
            "m0": self.m0,
            "gain_over_ou": self.gain_over_ou,
            "gain_over_isolation": self.gain_over_isolation,
            "alpha_without": self.ou_alpha,
            "cut_off": self.truncated_fraction,
        }


def run_gene_flow_test(fit: ModelFit) -> GeneFlowTest:
    """Test a fit of ``ou_migration`` against both null models, which must both be rejected.

    Species may split instantaneously, as in OU, or be isolated from the start of their branch. For gene flow after a
    split, the two coincide.
    """
    process, observed, fixed = fit.process, fit.likelihood.observed, fit.objective.fixed
    assert isinstance(process, MigrationProcess)
    ou_process = OrnsteinUhlenbeck(process.tree, by_regime=len(process.mean_names) > 1)
    ou_fit = ModelFit.from_likelihood("ou", TreeLikelihood(observed, ou_process), fixed)
    isolation_fit = ou_fit if isinstance(process, MigrationAfterSplit) else fit.refit_with_fixed(m0=0.0, c=1.0)
    gain_over_ou = fit.log_likelihood - ou_fit.log_likelihood
    gain_over_isolation = fit.log_likelihood - isolation_fit.log_likelihood
    estimates_error = ERROR_VARIANCE in fit.likelihood.variance_names and ERROR_VARIANCE not in fixed
    return GeneFlowTest(
        p=max(
            _compute_boundary_p_value(gain_over_ou, has_error_boundary=False),
            _compute_boundary_p_value(gain_over_isolation, has_error_boundary=estimates_error),
        ),
        m0=process.get_initial_rate(fit.estimates),
        gain_over_ou=gain_over_ou,
        gain_over_isolation=gain_over_isolation,
        ou_alpha=ou_fit.estimates["alpha"],
        truncated_fraction=process.compute_truncated_fraction(fit.estimates)
        if isinstance(process, MigrationAfterSplit)
        else None,
    )


def _compute_boundary_p_value(gain: float, *, has_error_boundary: bool) -> float:
    """Compute the p-value of the log-likelihood ratio ``gain`` for a null model on a boundary: half a chi-squared tail.

    Near isolation, weak gene flow acts as a negative error variance, and an error variance of 0 is on a boundary too.
    With ``has_error_boundary``, the worst case is added: a quarter of the tail with two degrees of freedom (Self and
    Liang 1987).
    """
    return math.erfc(math.sqrt(gain)) / 2 + has_error_boundary * math.exp(-gain) / 4 if gain > 1e-6 else 1.0
