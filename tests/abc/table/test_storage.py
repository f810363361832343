"""Detection of corrupt batch files in a stored reference table."""

import functools

import numpy as np
import pytest
from support.abc_tables import LINEAR_STATISTICS, simulate_linear_table

import sewall
from sewall import InputError
from sewall.abc.table.storage import TableManifest, TableStore


def write_table(output_directory, table, fingerprint):
    """Store 300 rows of the linear model in three batches, and return the table's directory."""
    names = {"scenarios": ["one", "two"], "parameters": table.columns[:5], "statistics": LINEAR_STATISTICS}
    manifest = TableManifest(fingerprint=fingerprint, seed=1, batch_size=100, observed=[0] * 8, **names)
    store = TableStore(output_directory / "table")
    output_directory.mkdir()
    store.write_manifest(manifest)
    for batch_index, batch in enumerate(table.with_columns(scenario=np.tile(["one", "two"], 150)).iter_slices(100)):
        store.write_batch(manifest, batch_index, batch)
    return store.directory


@pytest.mark.parametrize("command", [sewall.abc.choose, functools.partial(sewall.abc.estimate, scenario="one")])
@pytest.mark.parametrize("batch_index", [1, 2])
@pytest.mark.parametrize("corruption", ["truncated", "altered", "foreign", "not finite"])
def test_corrupt_batch_is_named_in_error(tmp_path, command, batch_index, corruption):
    table, file_name = simulate_linear_table(300, 1), f"part-{batch_index:07d}.parquet"
    if corruption == "not finite":
        table[100 * batch_index + 2, "s5"] = np.inf
    path = write_table(tmp_path / "study", table, "study") / file_name
    content = path.read_bytes()
    corrupt_content = {
        "truncated": content[:4000],
        "altered": content[:500] + b"x" + content[501:],
        "foreign": (write_table(tmp_path / "other", table, "other") / file_name).read_bytes(),
    }
    path.write_bytes(corrupt_content.get(corruption, content))
    with pytest.raises(InputError, match=f"{batch_index}03: 's5' is inf" if corruption == "not finite" else file_name):
        command(tmp_path / "study", trees=10)
