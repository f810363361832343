priors:
  lag: uniform(0, 2)
  duration: uniform(1, 10)
  founders: log_uniform(2, 500)
  size: log_uniform(1000, 100000)
  share: uniform(0.15, 0.85)
  bridgehead: uniform(0.2, 0.8)
  native_size: log_uniform(1000, 200000)
  native_drift: log_uniform(0.002, 3)
  native_depth: log_uniform(0.002, 3)
  native_inflow: uniform(0, 0.7)
  relative_depth: log_uniform(0.002, 3)
  ancient_ratio: log_uniform(0.01, 3)
  ancient_depth: log_uniform(0.01, 3)
  sister: log_uniform(0.001, 0.7)
forbid: []
fix: {}
