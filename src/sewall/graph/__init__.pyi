from .edge_selection.api import edges as edges
from .edge_selection.io import read_runs as read_runs
from .edge_selection.results import EdgesResult as EdgesResult
from .f_statistics.api import fstats as fstats
from .f_statistics.results import FstatsResult as FstatsResult
from .fitting.api import fit as fit
from .fitting.results import GraphResult as GraphResult
from .inputs.reader import read_blocks as read_blocks
