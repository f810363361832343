"""Short phrases for events and candidates."""

from sewall.core import format_list
from sewall.history.candidates import GENE_FLOW, SPLIT, STEP, Candidate, Event
from sewall.history.demography import BranchNames


def describe_branch(clade: int, names: BranchNames) -> str:
    """Return a population's name, or a phrase for the ancestor of several."""
    if clade.bit_count() == 1:
        return names.demes[clade]
    return (
        "the common ancestor"
        if clade.bit_count() == len(names.populations)
        else f"the ancestor of {names.format_clade(clade)}"
    )


def describe_event(event: Event, names: BranchNames, *, has_form: bool = True) -> str:
    """Return a phrase such as ``pulse from A to B``. Without ``has_form``, it fits all events with the same key."""
    dest = describe_branch(event.dest, names)
    if event.kind == SPLIT:
        return f"the clade {names.format_clade(event.dest)}"
    form = event.form if has_form else event.kind
    if event.kind != GENE_FLOW:
        number = f" {event.ordinal}" * (event.ordinal > 1)
        return f"{'sudden size change' if form == STEP else form}{number} in {dest}"
    source = describe_branch(event.source, names)
    return (
        f"{form} from {source} to {dest}"
        if has_form and not event.is_symmetric
        else f"{form} between {source} and {dest}"
    )


def describe_events(candidate: Candidate, names: BranchNames) -> list[str]:
    return [describe_event(event, names) for event in candidate.events] + [
        "rare-allele factors"
    ] * candidate.has_rare_factors


def describe_candidate(candidate: Candidate, names: BranchNames) -> str:
    return "; ".join([names.format_tree(candidate), *describe_events(candidate, names)])


def describe_difference(candidate: Candidate, reference: Candidate, names: BranchNames) -> str:
    """Return a phrase for what ``candidate`` has in place of what ``reference`` has; empty if they are the same."""
    own, other = (describe_events(item, names) for item in (candidate, reference))
    added = [f"the tree {names.format_tree(candidate)}"] * (candidate.clades != reference.clades)
    added += [phrase for phrase in own if phrase not in other]
    phrases = {"with": added, "in place of" if added else "without": [item for item in other if item not in own]}
    return ", ".join(f"{word} {format_list(items)}" for word, items in phrases.items() if items)
