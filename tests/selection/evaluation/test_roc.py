"""ROC curves, partial areas and the weighted sampling of SNPs."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import roc_curve
from support.evaluation import compute_reference_partial_auc

from sewall.selection.evaluation.roc import TargetRanks, sample_by_rank


@given(st.integers(0, 10**6), st.sampled_from([0.5, 3, 1000]), st.floats(0, 4))
def test_target_ranks_match_scikit_learn_with_ties_weights_and_missing_scores(seed, resolution, shift):
    rng = np.random.default_rng(seed)
    is_target, weights = np.arange(520) < 20, np.r_[np.ones(20), rng.integers(1, 4, 500)]
    score = np.round((rng.normal(size=520) + shift * is_target) * resolution)
    score[rng.random(520) < 0.1] = np.nan
    ranks = TargetRanks.from_scores(score[is_target], score[~is_target], weights[~is_target])
    finite_score = np.nan_to_num(score, nan=-1e9)
    expected_area = compute_reference_partial_auc(
        *(np.repeat(values, weights.astype(int)) for values in (finite_score, is_target))
    )
    assert ranks.compute_partial_auc() == pytest.approx(expected_area, abs=1e-12)
    false_positive_rates, true_positive_rates, _ = roc_curve(is_target, finite_score, sample_weight=weights)
    rates = rng.uniform(0, 0.02, 5)
    assert ranks.compute_roc_curve(rates) == pytest.approx(np.interp(rates, false_positive_rates, true_positive_rates))


@pytest.mark.parametrize(("is_weighted", "should_match"), [(True, True), (False, False)])
def test_sample_by_rank_gives_unbiased_false_positive_rates(is_weighted, should_match):
    rng = np.random.default_rng(0)
    is_target = np.arange(20_000) < 30
    proxy_scores = rng.normal(size=20_000) + 2.5 * is_target
    score, rates = proxy_scores + 0.5 * rng.normal(size=20_000), []
    for _ in range(50):
        indices, weights = sample_by_rank(proxy_scores, is_target, 1000, rng)
        assert abs(len(indices) - 1030) <= 1
        rates.append(TargetRanks.from_scores(score[:30], score[indices[30:]], weights[30:] ** is_weighted).above.mean())
    expected = (score[30:, None] > score[:30]).mean()
    assert (stats.ttest_1samp(rates, expected).pvalue > 1e-3) == should_match
