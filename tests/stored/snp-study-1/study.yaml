genotypes: fish.vcf
samples: samples.csv
priors:
  size: uniform(500, 5000)
  split: uniform(200, 2000)
  arrival: uniform(20, 150)
  share: uniform(0.1, 0.9)
  m: log_uniform(1e-5, 1e-3)
conditions: [arrival < split]
demes:
  North: {epochs: [{start_size: size}]}
  South: {ancestors: [North], start_time: split, epochs: [{start_size: size}]}
  Island: {start_time: arrival, epochs: [{start_size: 50, end_size: size}]}
migrations:
  - {demes: [North, South], rate: m}
scenarios:
  north: {Island: {ancestors: [North]}}
  reinforced:
    Island: {ancestors: [North]}
    pulses: [{sources: [South], dest: Island, time: 10, proportions: [share]}]
