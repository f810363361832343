"""Parser of the fields ``samples``, ``sampled`` and ``ignore`` of a study file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from sewall.core import Ints, format_count, suggest_name
from sewall.data import Expression, IndividualMetadata
from sewall.formats import YamlEntry

SiteAssignments = list[tuple[str, str]]  # for each individual: its site, and the location that assigns it


@dataclass(frozen=True)
class SampleSpec:
    """A sample's deme and sampling time, and the location in the input that assigns the deme."""

    name: str
    deme: str
    time: Expression
    location: str


def assign_sites_by_block(entry: YamlEntry, genotypes: IndividualMetadata) -> SiteAssignments:
    """Assign each individual the site that ``entry``, a list with one name per POP block, gives its block."""
    names, block_count = entry.get_items(), int(genotypes.block_indices.max()) + 1
    if len(names) != block_count:
        raise entry.build_error(
            f"the study has {format_count(len(names), 'sample')}, but {genotypes.source} has "
            f"{format_count(block_count, 'POP block')}. Give one name for each block, and check that the data are not "
            "truncated."
        )
    return [(names[block].get_text(), names[block].location) for block in genotypes.block_indices]


def parse_samples(
    fields: Mapping[str, YamlEntry], sites: SiteAssignments, outgroups: Sequence[YamlEntry] = ()
) -> tuple[list[SampleSpec], Ints]:
    """Return the samples, in order of first appearance in the genotypes, and each individual's sample index.

    The indices have shape (individual,), and are -1 for the individuals of ignored samples and of ``outgroups``.
    """
    first_locations = dict(reversed(sites))
    names = list(dict.fromkeys(site for site, _ in sites))
    ignored = {entry.get_text(): entry for entry in fields["ignore"].get_items(names)} if "ignore" in fields else {}
    ignored |= {entry.get_text(): entry for entry in outgroups}
    sampling_entries = fields["sampled"].get_fields() if "sampled" in fields else {}
    for name, entry in (*ignored.items(), *sampling_entries.items()):
        if name not in names:
            raise entry.build_error(f"the data have no sample '{name}'. {suggest_name(name, names)}")
    retained = [name for name in names if name not in ignored]
    sample_indices = {name: index for index, name in enumerate(retained)}
    if not retained:
        raise fields["ignore"].build_error("every sample is ignored. Keep at least one.")
    samples = [_parse_sample(name, sampling_entries.get(name), first_locations[name]) for name in sample_indices]
    return samples, np.array([sample_indices.get(site, -1) for site, _ in sites])


def _parse_sample(name: str, entry: YamlEntry | None, location: str) -> SampleSpec:
    """Parse one entry of ``sampled``. By default a sample is taken at time 0 from the deme of the same name."""
    fields = {}
    if entry is not None:
        fields = entry.get_fields(("deme", "time")) if entry.is_mapping else {"time": entry}
    time = fields["time"].parse_expression() if "time" in fields else Expression.from_number(0, location)
    if not time.names and time.evaluate({}, 1)[0] < 0:
        raise fields["time"].build_error(f"'{name}' is sampled at {time}. Give generations ago: 0 or more.")
    if "deme" in fields:
        return SampleSpec(name, fields["deme"].get_text(), time, fields["deme"].location)
    return SampleSpec(name, name, time, location)
