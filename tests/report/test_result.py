"""Registration of tables and figures."""

import functools
from dataclasses import dataclass, field

import polars as pl

from sewall.core import Provenance
from sewall.report import Result, figure, table, table_field

FRAME = pl.DataFrame({"value": [1]})


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class BaseResult(Result):
    optional: pl.DataFrame | None = field(metadata=table_field("from_field"))

    @property
    @table("from_property")
    def estimates(self):
        return FRAME

    @figure("conditional", when=lambda result: result.optional is not None)
    def plot_optional(self):
        return "base"


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class DerivedResult(BaseResult):
    @functools.cached_property
    @table("from_cached_property")
    def residuals(self):
        return FRAME

    @table("from_method")
    def tabulate_loci(self):
        return FRAME

    def plot_optional(self):
        return "derived"


def test_registrations_are_inherited_in_order():
    result = DerivedResult(provenance=Provenance(command="test"), optional=FRAME)
    assert list(result.tables()) == ["from_field", "from_property", "from_cached_property", "from_method"]
    assert all(frame is FRAME for frame in result.tables().values())
    assert result.plots()["conditional"]() == "derived"


def test_absent_tables_and_figures_are_omitted():
    result = BaseResult(provenance=Provenance(command="test"), optional=None)
    assert (list(result.tables()), result.plots()) == (["from_property"], {})
