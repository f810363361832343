"""Builders of the demes and loci of study files, for tests of the coalescent."""

MAX_Z_SCORE = 4  # standard errors


def build_stepwise_loci(rate, **overrides):
    defaults = {
        "mutation_rate": {"mean": rate, "shape": 0},
        "geometric_p": 0,
        "indel_rate": 0,
        "motif": 1,
        "range": 900,
    }
    return {"all": defaults | overrides}


def build_sequence_loci(rate, **overrides):
    return {
        "all": {"mutation_rate": {"mean": rate, "shape": 0}, "model": "JC", "invariant": 0, "site_shape": 0} | overrides
    }


def build_constant_demes(size):
    return {"P": {"epochs": [{"start_size": size}]}}


def build_bottleneck_demes(size, generations, ancestral_size=10**6):
    return {"P": {"epochs": [{"start_size": ancestral_size, "end_time": generations}, {"start_size": size}]}}
