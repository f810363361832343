"""Selection of individuals from genotypes."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np

from sewall.core import Flags
from sewall.data.genotypes import Genotypes, IndividualMetadata
from sewall.data.snps import Snps


def select_individuals[Data: IndividualMetadata](genotypes: Data, mask: Flags, notes: Sequence[str] = ()) -> Data:
    """Return the individuals for which ``mask`` is true, with ``notes`` appended. Blocks left empty are removed."""
    changes: dict[str, Any] = {"notes": (*genotypes.notes, *notes)}
    if mask.all():
        return replace(genotypes, **changes) if notes else genotypes
    blocks, changes["block_indices"] = np.unique(genotypes.block_indices[mask], return_inverse=True)
    changes["block_names"] = tuple(genotypes.block_names[block] for block in blocks) if genotypes.block_names else ()
    changes["individuals"] = tuple(compress(genotypes.individuals, mask))
    axis_by_field = {"line_numbers": 0}
    if isinstance(genotypes, Genotypes):
        axis_by_field |= {"alleles": 0}
    elif isinstance(genotypes, Snps):
        axis_by_field |= {"allele_counts": 1, "called_counts": 1, "pool_sizes": 0, "is_male": 0}
    for name, axis in axis_by_field.items():
        if (values := getattr(genotypes, name)) is not None:
            changes[name] = values.compress(mask, axis=axis)
    return replace(genotypes, **changes)
