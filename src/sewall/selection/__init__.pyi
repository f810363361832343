from .effective_size.api import ne as ne
from .evaluation.method_benchmark.api import benchmark as benchmark
from .evaluation.power_analysis.api import power as power
from .inputs.design_reader import read_design as read_design
from .scan_analysis.api import scan as scan
from .simulation.api import simulate as simulate
from .simulation.config import Protocol as Protocol
from .simulation.experiment import run_experiment as run_experiment
