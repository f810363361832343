"""Demo data for ``sewall traits``: lizard body sizes under an Ornstein-Uhlenbeck model with two optima."""

from pathlib import Path

import numpy as np

from sewall.core import PathLike, create_generator
from sewall.data import Phylogeny
from sewall.demo.io import write_demo_files
from sewall.formats import format_newick
from sewall.traits import build_gaussian_tree, build_process

TRAIT = "ln_length"
TRUE_MODEL = "Ornstein-Uhlenbeck (ou_optima), with alpha 0.15 and optima of 4 on the ground and 4.8 in the canopy"

_SPECIES_COUNT, _TREE_HEIGHT, _CANOPY_CLADE_SIZE = 80, 30.0, 22
_TRUE_PARAMETERS = {"sigma2": 0.012, "alpha": 0.15, "optimum_ground": 4.0, "optimum_canopy": 4.8}


def write_lizards(output_directory: PathLike, *, force: bool = False) -> tuple[Path, Path]:
    """Write the deterministic tree with its regime map and the trait table, and return their paths."""
    rng = create_generator(0, "demo traits")
    tree = simulate_yule_tree(_SPECIES_COUNT, rng, height=_TREE_HEIGHT)
    canopy_node = int(np.abs(tree.sum_over_tips(np.ones(_SPECIES_COUNT)) - _CANOPY_CLADE_SIZE).argmin())
    tree = tree.assign_clade_regimes({"canopy": canopy_node}, "ground")
    sizes = build_gaussian_tree(build_process(tree, "ou_optima"), _TRUE_PARAMETERS).sample_tips(rng)[0]
    rows = (f"{name},{size:.3f}\n" for name, size in zip(tree.tip_names, sizes, strict=True))
    paths = Path(output_directory, "lizards.simmap"), Path(output_directory, "lizards.csv")
    write_demo_files({paths[0]: format_newick(tree), paths[1]: "".join([f"species,{TRAIT}\n", *rows])}, force=force)
    return paths


def simulate_yule_tree(tip_count: int, rng: np.random.Generator, *, height: float = 1.0) -> Phylogeny:
    """Simulate an ultrametric pure-birth tree of the given ``height``.

    The split times are assigned in random order to the gaps between adjacent tips; their Cartesian tree is the
    topology.
    """
    times = np.r_[0, np.cumsum(rng.exponential(1 / np.arange(2, tip_count + 1)))]
    split_times = rng.permutation(times[:-1] * (height / times[-1])).tolist()
    left, right = [-1] * len(split_times), [-1] * len(split_times)  # child split indices; -1 for a tip
    right_spine: list[int] = []
    for split_index, time in enumerate(split_times):
        while right_spine and split_times[right_spine[-1]] > time:
            left[split_index] = right_spine.pop()
        if right_spine:
            right[right_spine[-1]] = split_index
        right_spine.append(split_index)
    parent, length, stack = list[int](), list[float](), [(right_spine[0], -1, 0.0)]
    while stack:
        split, parent_index, start_time = stack.pop()
        if split >= 0:
            stack += [(right[split], len(parent), split_times[split]), (left[split], len(parent), split_times[split])]
        parent.append(parent_index)
        length.append((split_times[split] if split >= 0 else height) - start_time)
    names = tuple(f"species_{tip_number}" for tip_number in range(1, tip_count + 1))
    return Phylogeny(parent=np.array(parent), branch_lengths=np.array(length), tip_names=names)
