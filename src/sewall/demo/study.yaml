# A fly from Asia reached Hawaii about 400 generations ago, and California about 80.
# Did the Californian flies come from Asia, from Hawaii, or from both?
# Times count generations ago; sizes count individuals.

genotypes: flies.gen
samples: samples.csv

priors:
  size: uniform(10000, 100000)
  hawaii_founders: log_uniform(2, 1000)
  founders: log_uniform(2, 1000)
  duration: uniform(1, 12)
  arrival: uniform(72, 84)
  share: uniform(0.1, 0.9)

derived:
  severity: duration / founders

loci:
  microsatellites:
    mutation_rate: log_uniform(1e-5, 1e-4)

demes:  # common to all scenarios; epochs run from the oldest
  Asia:
    epochs: [{start_size: size}]
  Hawaii:
    ancestors: [Asia]
    start_time: 410
    epochs: [{start_size: hawaii_founders, end_time: 400}, {start_size: size}]
  California:
    start_time: arrival
    epochs: [{start_size: founders, end_time: arrival - duration}, {start_size: size}]

scenarios:  # only what differs
  from-asia: {California: {ancestors: [Asia]}}
  from-hawaii: {California: {ancestors: [Hawaii]}}
  admixed: {California: {ancestors: [Asia, Hawaii], proportions: [share, 1 - share]}}
