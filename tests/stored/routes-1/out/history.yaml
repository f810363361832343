description: Scenario final of the invasion, at the posterior medians of its parameters
time_units: generations
demes:
- name: North
  epochs:
  - {end_time: 10191, start_size: 41589}
  - {end_time: 951, start_size: 34585}
  - {end_time: 0, start_size: 16350}
- name: South
  ancestors: [North]
  start_time: 951
  epochs:
  - {end_time: 0, start_size: 31889}
- name: sister_of_North_that_founded_Island
  description: sister of North that founded Island
  ancestors: [North]
  start_time: 90
  epochs:
  - {end_time: 62, start_size: 16350}
- name: sister_of_South_that_founded_Island
  description: sister of South that founded Island
  ancestors: [South]
  start_time: 83
  epochs:
  - {end_time: 62, start_size: 31889}
- name: Island
  ancestors: [sister_of_North_that_founded_Island, sister_of_South_that_founded_Island]
  proportions: [0.4902032809, 0.5097967191]
  start_time: 62
  epochs:
  - {end_time: 56, start_size: 43}
  - {end_time: 0, start_size: 14077}
metadata:
  samples:
  - {sample: North, deme: North, time: 0}
  - {sample: South, deme: South, time: 0}
  - {sample: Island, deme: Island, time: 0}
