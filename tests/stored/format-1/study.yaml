genotypes: flies.gen
samples: [Asia, Hawaii, California]
priors:
  size: uniform(1000, 10000)
  founders: log_uniform(2, 100)
  duration: uniform(1, 12)
  arrival: uniform(72, 84)
  share: uniform(0.1, 0.9)
conditions: [duration < arrival]
derived:
  severity: duration / founders
demes:
  Asia: {epochs: [{start_size: size}]}
  Hawaii: {ancestors: [Asia], start_time: 410, epochs: [{start_size: 20, end_time: 400}, {start_size: size}]}
  California: {start_time: arrival, epochs: [{start_size: founders, end_time: arrival - duration}, {start_size: size}]}
scenarios:
  from-asia: {California: {ancestors: [Asia]}}
  from-hawaii: {California: {ancestors: [Hawaii]}}
  admixed: {California: {ancestors: [Asia, Hawaii], proportions: [share, 1 - share]}}
statistics: [NAL, FST, MPD]
