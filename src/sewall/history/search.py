"""The search among candidates: local moves from the best so far, and challenges to each of its events."""

import functools
import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from time import monotonic

from sewall.core import CacheEntry, RunContext, format_count, format_time_left, log_message, split_into_batches
from sewall.history.candidates import GENE_FLOW, SIZE_CHANGE, Candidate, Event
from sewall.history.comparison import Fit, compute_complexity, compute_held_out_gain, compute_score
from sewall.history.constraints import Constraints, EventPattern
from sewall.history.fitting import PROBE_STEP_SCALE, CandidateFitter
from sewall.history.moves import (
    Addition,
    Proposal,
    list_additions,
    list_deeper_splits,
    list_interchanges,
    list_relocations,
    list_removals,
    list_variants,
    select_representatives,
)

_KINDS = (SIZE_CHANGE, GENE_FLOW)
_MIN_IMPROVEMENT = 0.5  # of the score
_MIN_SCREENED_GAIN = 4.0  # an addition that is predicted to gain less is not fitted
_CERTAIN_GAIN = 50.0  # without regard to overdispersion
_FITTED_ADDITION_COUNT = 2  # of each kind, per round
_MIN_ARTEFACT_GAIN = 20.0
_MIN_RECOVERED_FRACTION = 0.4  # of the loss from removing an event, that a replacement must be predicted to gain
_MAX_CHALLENGED_LOSS = 100  # a size change whose removal loses more is not exchanged for other events
_MAX_MIMIC_COUNT = 3  # size changes that may replace one episode of gene flow
_BEAM_WIDTH = 2
_MAX_VISIT_COUNT = 2  # comparisons are pairwise, so they can form a cycle
_SCREEN_BATCH_SIZE = 12
_SCREENED_PAIR_COUNT = 4  # the pairs of branches with the best pulses, for which every form of gene flow is screened
_MAX_COST = 120_000  # of the best candidate, above which the search continues with fewer gene copies


_Move = Callable[[Fit], list[Fit]]


def get_max_event_count(population_count: int) -> int:
    return {1: 6, 2: 11}.get(population_count, 8 + population_count)


@dataclass(frozen=True)
class _ScreenedAddition:
    event: Event
    proposal: Proposal
    gain: float  # predicted, as a chi-squared value
    decrease: float  # predicted, of the deviance; 0 unless the event is certain

    @property
    def rank(self) -> tuple[float, float]:
        """A sort key. Among certain events the deviance decides, since significance does not tell which explains most.

        Symmetric migration between distant branches is not among them: it can take the place of two unrelated events.
        """
        candidate, event = self.proposal.candidate, self.event
        is_distant = event.is_symmetric and candidate.parents[event.source] != candidate.parents[event.dest]
        return 0 if is_distant else -self.decrease, compute_complexity(candidate) - self.gain


class HistorySearch:
    """The state of one search. It is deterministic, and each fit is stored in the cache of ``context``.

    ``fitters`` hold the same data at decreasing resolutions. Each is requested only when the last has become too slow.
    """

    def __init__(
        self,
        fitters: Iterator[CandidateFitter],
        constraints: Constraints,
        context: RunContext,
        describe: Callable[[Candidate], str],
    ) -> None:
        self._fitters, self._constraints, self._context, self._describe = fitters, constraints, context, describe
        self._fitter = next(fitters)
        self._best_fits: dict[Candidate, Fit] = {}
        self._fits: dict[str, Fit] = {}
        self._screens: dict[str, CacheEntry] = {}
        self._visit_counts = Counter[Candidate]()
        self._inflation_exponent = 0.0
        self._start_time, self._pending_count, self._fit_count = monotonic(), 0, 0

    @property
    def fitter(self) -> CandidateFitter:
        """The data at the current resolution."""
        return self._fitter

    @property
    def inflation(self) -> float:
        """The overdispersion that even the closest fit has, by which the gains in likelihood are divided."""
        return float(min((fit.inflation for fit in self._best_fits.values()), default=1) ** self._inflation_exponent)

    def run(self, start: Proposal) -> list[tuple[Fit, float]]:
        """Return each fitted candidate that meets the constraints, with its score relative to the best, in order."""
        (tree,) = self._fit([start])
        tree = self._add_required_events(tree)
        moves: list[_Move] = [self._add, self._remove, self._vary, self._rearrange, self._deepen]
        # At first, most of the misfit is due to events that are yet to be added, and must not keep them out.
        self._inflation_exponent = 0.5
        best = self._search_locally(tree, moves)
        if best.candidate.has_rare_factors:  # they may have taken the place of events that explain the data better
            log_message("Searching again without free factors for the rarest alleles.")
            self._visit_counts.clear()
            other = self._search_locally(tree, [functools.partial(self._add, adds_factors=False), *moves[1:]])
            best = self._limit_cost(best)  # the second search may have lowered the resolution
            best = other if self._score(other, best) > 0 else best
        self._inflation_exponent = 1.0
        self._visit_counts.clear()
        best = self._search_locally(best, [*moves, self._challenge, self._simplify_alternatives])
        return [(best, 0.0), *self._rank_alternatives(best)]

    def _rank_alternatives(self, best: Fit) -> list[tuple[Fit, float]]:
        alternatives = [
            fit for fit in self._select_allowed(self._best_fits.values()) if fit.candidate != best.candidate
        ]
        return sorted(((fit, min(self._score(fit, best), 0.0)) for fit in alternatives), key=lambda pair: -pair[1])

    def _score(self, fit: Fit, reference: Fit) -> float:
        """Return the penalised gain of ``fit``. An added event must also improve the fit to held-out blocks."""
        score = compute_score(self._fitter.observations, fit, reference, self.inflation)
        sign = math.copysign(1, compute_complexity(fit.candidate) - compute_complexity(reference.candidate))
        is_nested = abs(len(fit.candidate.events) - len(reference.candidate.events)) == 1
        if is_nested and sign * score > 0 >= sign * compute_held_out_gain(fit, reference):
            return -2 * sign * _MIN_IMPROVEMENT
        return score

    def _select_allowed(self, fits: Iterable[Fit]) -> list[Fit]:
        return [fit for fit in fits if self._constraints.are_met_by(fit.candidate)]

    def _select_improvements(self, fits: Iterable[Fit], reference: Fit) -> list[Fit]:
        return [
            fit
            for fit in self._select_allowed(fits)
            if self._visit_counts[fit.candidate] < _MAX_VISIT_COUNT and self._score(fit, reference) > _MIN_IMPROVEMENT
        ]

    def _select_best(self, fits: Iterable[Fit], reference: Fit) -> Fit | None:
        """Return the best. Scores level off far from ``reference``, so all are also compared with the leader."""
        if not (fits := list(fits)):
            return None
        leader = max(fits, key=lambda fit: self._score(fit, reference))
        return max(fits, key=lambda fit: self._score(fit, leader))

    def _search_locally(self, best: Fit, moves: Sequence[_Move]) -> Fit:
        """Apply the first of ``moves`` that improves on ``best``, until none does."""
        while True:
            best = self._limit_cost(best)
            for move in moves:
                if winner := self._select_best(self._select_improvements(move(best), best), best):
                    self._visit_counts[winner.candidate] += 1
                    self._log_step(best := winner)
                    break
            else:
                return best

    def _limit_cost(self, fit: Fit) -> Fit:
        """Lower the resolution until ``fit`` costs at most ``_MAX_COST``, if it can, and return the fit there."""
        while self._fitter.estimate_cost(fit) > _MAX_COST and (fitter := next(self._fitters, None)):
            self._fitter, self._best_fits, self._fits, self._screens = fitter, {}, {}, {}
        return fit if any(other is fit for other in self._fits.values()) else self._fit([fit])[0]

    def _log_step(self, best: Fit) -> None:
        """Log ``best``, and a time left that assumes a few more fits for each promising addition and each event."""
        event_count = len(best.candidate.events) + self._pending_count
        fit_count = 4 * self._pending_count + 6 * event_count + 3 * len(best.candidate.splits)
        time_left = format_time_left((monotonic() - self._start_time) * fit_count / self._fit_count)
        log_message(f"After {format_count(self._fit_count, 'fit')}, with {time_left}: {self._describe(best.candidate)}")

    def _add_required_events(self, fit: Fit) -> Fit:
        for pattern in self._constraints.required:
            if not pattern.occurs_in(fit.candidate):
                screened = self._screen(fit, self._list_matching_additions(fit, pattern, needs_overlap=True))
                # Gene flow between branches that are not yet contemporary cannot be screened, but its fit moves them.
                proposals = [item.proposal for item in screened] or [
                    item.propose(0, 1) for item in self._list_matching_additions(fit, pattern, needs_overlap=False)
                ]
                if not proposals:
                    raise self._constraints.build_error()
                fit = min(self._fit(proposals[:_FITTED_ADDITION_COUNT]), key=lambda other: other.deviance)
                fit = self._limit_cost(fit)
        return fit

    def _list_matching_additions(self, fit: Fit, pattern: EventPattern, *, needs_overlap: bool) -> list[Addition]:
        additions = (item for kind in _KINDS for item in list_additions(fit, kind, needs_overlap=needs_overlap))
        return [item for item in additions if pattern.matches(item.event) and self._constraints.allows(item.candidate)]

    def _add(self, fit: Fit, *, adds_factors: bool = True) -> list[Fit]:
        """Fit the most promising size changes and gene flow, and artefact factors if they may gain enough.

        Gene flow may only make up for a wrong arrangement. The first episode competes with better arrangements, and
        further ones come after them.
        """
        screened = [item for kind in _KINDS for item in self._select_additions(fit, kind, _MIN_SCREENED_GAIN)]
        self._pending_count = sum(item.gain > 10 * _MIN_SCREENED_GAIN for item in screened)
        artefacts = self._screen(fit, self._fitter.list_artefact_additions(fit) if adds_factors else ())
        screened += [item for item in artefacts if item.gain > _MIN_ARTEFACT_GAIN]
        fits = self._fit([item.proposal for item in screened], fit)
        winner = self._select_best(self._select_improvements(fits, fit), fit)
        if not winner or len(winner.candidate.flows) == len(fit.candidate.flows):
            return fits
        rearranged = self._select_improvements(self._rearrange(fit), fit)
        return rearranged if rearranged and fit.candidate.flows else fits + rearranged

    def _select_additions(self, fit: Fit, kind: str, min_gain: float) -> list[_ScreenedAddition]:
        """Return the best few additions of a ``kind``, with only one form for any branch or pair of branches."""
        if len(fit.candidate.events) >= get_max_event_count(len(fit.candidate.tips)):
            return []
        best_forms: dict[tuple[int, int, int], _ScreenedAddition] = {}
        additions = [item for item in list_additions(fit, kind) if self._constraints.allows(item.candidate)]
        if kind == GENE_FLOW and len({item.event.key for item in additions}) > _SCREENED_PAIR_COUNT:
            keys = list(dict.fromkeys(item.event.key for item in self._screen(fit, select_representatives(additions))))
            additions = [item for item in additions if item.event.key in keys[:_SCREENED_PAIR_COUNT]]
        for item in self._screen(fit, additions):
            if item.gain > min_gain:
                best_forms.setdefault(item.event.key, item)
        return list(best_forms.values())[:_FITTED_ADDITION_COUNT]

    def _list_removals(self, fit: Fit) -> list[Proposal]:
        proposals = [item for event in fit.candidate.events for item in list_removals(fit, event)]
        without_factors = Proposal(replace(fit.candidate, has_rare_factors=False), fit.values)
        return proposals + [without_factors] * fit.candidate.has_rare_factors

    def _remove(self, fit: Fit) -> list[Fit]:
        return self._fit_allowed(self._list_removals(fit), fit)

    def _vary(self, fit: Fit) -> list[Fit]:
        return self._fit_allowed(list_variants(fit), fit)

    def _interchange(self, fit: Fit) -> list[Fit]:
        return self._fit_allowed(list_interchanges(fit), fit)

    def _rearrange(self, fit: Fit) -> list[Fit]:
        return self._fit_allowed([*list_interchanges(fit), *list_relocations(fit)], fit)

    def _deepen(self, fit: Fit) -> list[Fit]:
        return self._fit_allowed(list_deeper_splits(fit), fit)

    def _challenge(self, best: Fit) -> list[Fit]:
        """Add the likeliest further events, and replace each event by others."""
        fits = self._add_alternatives(best, best, _KINDS, min_gain=0)
        for event in best.candidate.events:
            for base in self._fit_allowed(list_removals(best, event), best):
                loss = -self._score(base, best)
                if event.kind == GENE_FLOW:
                    fits += self._replace_gene_flow(base, best, loss)
                elif loss < _MAX_CHALLENGED_LOSS:
                    fits += self._add_alternatives(base, best, [SIZE_CHANGE], min_gain=_MIN_RECOVERED_FRACTION * loss)
                    if base.candidate.flows:  # the size change may only make up for a wrong form of gene flow
                        fits += self._vary(base)
        return fits

    def _replace_gene_flow(self, base: Fit, best: Fit, loss: float) -> list[Fit]:
        """Try to regain ``loss`` from ``base``: by other gene flow, also on another tree, or by size changes."""
        min_gain = max(_MIN_RECOVERED_FRACTION * loss, _MIN_SCREENED_GAIN)
        fits = self._add_alternatives(base, best, [GENE_FLOW], min_gain=min_gain)
        if other_tree := self._select_best(self._interchange(base), base):
            fits.append(other_tree)
            if self._score(other_tree, base) > -loss:
                fits += self._add_alternatives(other_tree, best, [GENE_FLOW], min_gain=min_gain)
        for _ in range(_MAX_MIMIC_COUNT):
            fits += (added := self._add_alternatives(base, base, [SIZE_CHANGE], min_gain=_MIN_SCREENED_GAIN))
            if not (winner := self._select_best(added, base)):
                break
            base = winner
        return fits

    def _add_alternatives(self, base: Fit, best: Fit, kinds: Iterable[str], *, min_gain: float) -> list[Fit]:
        proposals = (item.proposal for kind in kinds for item in self._select_additions(base, kind, min_gain))
        return self._fit([proposal for proposal in proposals if proposal.candidate != best.candidate], best)

    def _simplify_alternatives(self, best: Fit) -> list[Fit]:
        """Remove events from the closest alternatives that fit better. A new event can make an old one needless."""
        alternatives = [
            fit
            for fit, score in self._rank_alternatives(best)
            if score + compute_complexity(fit.candidate) - compute_complexity(best.candidate) > _MIN_SCREENED_GAIN
        ]
        removals = (item for alternative in alternatives[:_BEAM_WIDTH] for item in self._list_removals(alternative))
        return self._fit_allowed((item for item in removals if item.candidate not in self._best_fits), best)

    def _fit_allowed(self, proposals: Iterable[Proposal], reference: Fit) -> list[Fit]:
        return self._fit([item for item in proposals if self._constraints.are_met_by(item.candidate)], reference)

    def _fit(self, proposals: Sequence[Proposal], reference: Fit | None = None) -> list[Fit]:
        """Fit ``proposals``, unless they were fitted from these values. Those far behind ``reference`` stop early."""
        by_key = {f"fit {item.candidate} {sorted(item.values.items())}": item for item in proposals}
        pending = {key: item for key, item in by_key.items() if key not in self._fits}
        fit_proposal = functools.partial(
            self._fitter.fit,
            inflation=self.inflation,
            reference_deviance=reference.deviance if reference else math.inf,
            step_scale=reference.step_scale if reference else PROBE_STEP_SCALE,
        )
        self._fit_count += len(pending)
        for (key, proposal), entry in zip(
            pending.items(), self._run_tasks(fit_proposal, pending, "Fitting histories"), strict=True
        ):
            self._fits[key] = fit = self._fitter.build_fit(proposal.candidate, entry)
            if fit.deviance < self._best_fits.setdefault(fit.candidate, fit).deviance:
                self._best_fits[fit.candidate] = fit
        return [self._fits[key] for key in by_key]

    def _screen(self, fit: Fit, all_additions: Iterable[Addition]) -> list[_ScreenedAddition]:
        """Return the allowed additions with their estimated effects, from the most promising."""
        additions = [item for item in all_additions if self._constraints.allows(item.candidate)]
        batches = {
            f"screen {fit.candidate} {fit.deviance} {[item.event for item in additions[batch]]}": additions[batch]
            for batch in split_into_batches(len(additions), _SCREEN_BATCH_SIZE)
        }
        pending = {key: batch for key, batch in batches.items() if key not in self._screens}
        entries = self._run_tasks(functools.partial(self._fitter.screen, fit), pending, "Screening events")
        self._screens.update(zip(pending, entries, strict=True))
        rows, inflation = (row for key in batches for row in self._screens[key]["tests"].tolist()), self.inflation
        screened = [
            _ScreenedAddition(
                item.event,
                item.propose(int(probe_index), multiple),
                gain / inflation,
                decrease * (gain > _CERTAIN_GAIN),
            )
            for item, (gain, decrease, probe_index, multiple) in zip(additions, rows, strict=True)
        ]
        return sorted(screened, key=lambda item: item.rank)

    def _run_tasks[Task](
        self, function: Callable[[Task], CacheEntry], tasks: dict[str, Task], label: str
    ) -> list[CacheEntry]:
        """Return ``function`` of each task, from the cache under its key if possible."""
        copy_counts, cache = self._fitter.observations.partitions[0].spectra.layout.copy_counts, self._context.cache
        keys = [f"{copy_counts} {key}" for key in tasks]
        entries = {index: entry for index, key in enumerate(keys) if (entry := cache.load(key)) is not None}
        pending = [index for index in range(len(keys)) if index not in entries]
        run_task = functools.partial(_run_task, function, list(tasks.values()))
        for index, entry in self._context.map_tasks(run_task, pending, label) if pending else ():
            cache.store(keys[index], entry)
            entries[index] = entry
        return [entries[index] for index in range(len(keys))]


def _run_task[Task](function: Callable[[Task], CacheEntry], tasks: Sequence[Task], index: int) -> CacheEntry:
    return function(tasks[index])
