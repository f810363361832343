"""Parameter estimation: the posterior distributions of one model's parameters."""
