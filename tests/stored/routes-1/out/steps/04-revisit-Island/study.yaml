genotypes: /data/routes-1/fish.vcf
samples: samples.csv
description: the origin of Island, again, with all samples
priors:
  native_size: log_uniform(1000, 200000)
  native_depth_South: log_uniform(0.002, 3)
  native_drift_North: log_uniform(0.002, 3)
  native_drift_South: log_uniform(0.002, 3)
  ancient_ratio: log_uniform(0.01, 3)
  ancient_depth: log_uniform(0.01, 3)
  lag_Island: uniform(0, 2)
  sister_Island: log_uniform(0.001, 0.7)
  founders_Island: log_uniform(2, 500)
  duration_Island: uniform(1, 10)
  size_Island: log_uniform(1000, 100000)
  sister_Island_2: log_uniform(0.001, 0.7)
  share_Island: uniform(0.15, 0.85)
derived:
  split_South: 111 + 2 * native_size * native_depth_South
  start_Island: 60 + 2 * lag_Island
  severity_Island: duration_Island / founders_Island
demes:
  North:
    epochs:
    - start_size: native_size * ancient_ratio
      end_time: split_South + 2 * native_size * ancient_depth
    - {start_size: native_size, end_time: split_South}
    - {start_size: 'min(split_South / (2 * native_drift_North), 10 * native_size)'}
  South:
    ancestors: [North]
    start_time: split_South
    epochs:
    - {start_size: 'min(split_South / (2 * native_drift_South), 10 * native_size)'}
  Island:
    start_time: start_Island
    epochs:
    - {start_size: founders_Island, end_time: start_Island - duration_Island}
    - {start_size: size_Island}
scenarios:
  North:
    sister of North that founded Island:
      ancestors: [North]
      start_time: start_Island + 1 + sister_Island * (split_South - start_Island - 2)
      epochs:
      - {start_size: 'min(split_South / (2 * native_drift_North), 10 * native_size)'}
    Island:
      ancestors: [sister of North that founded Island]
  South:
    sister of South that founded Island:
      ancestors: [South]
      start_time: start_Island + 1 + sister_Island * (split_South - start_Island - 2)
      epochs:
      - {start_size: 'min(split_South / (2 * native_drift_South), 10 * native_size)'}
    Island:
      ancestors: [sister of South that founded Island]
  North+South:
    sister of North that founded Island:
      ancestors: [North]
      start_time: start_Island + 1 + sister_Island * (split_South - start_Island - 2)
      epochs:
      - {start_size: 'min(split_South / (2 * native_drift_North), 10 * native_size)'}
    sister of South that founded Island:
      ancestors: [South]
      start_time: start_Island + 1 + sister_Island_2 * (split_South - start_Island - 2)
      epochs:
      - {start_size: 'min(split_South / (2 * native_drift_South), 10 * native_size)'}
    Island:
      ancestors: [sister of North that founded Island, sister of South that founded Island]
      proportions: [share_Island, 1 - share_Island]
weights: {North: 0.25, South: 0.25, North+South: 0.5}
statistics: [ML1p_1, ML1p_2, ML1p_3, ML2p_1.2, ML2p_1.3, ML2p_2.3, HWm_1, HWm_2, HWm_3, HWv_1, HWv_2, HWv_3, HBm_1.2, HBm_1.3,
  HBm_2.3, HBv_1.2, HBv_1.3, HBv_2.3, FST1m_1, FST1m_2, FST1m_3, FST1v_1, FST1v_2, FST1v_3, FST2m_1.2, FST2m_1.3, FST2m_2.3,
  FST2v_1.2, FST2v_1.3, FST2v_2.3, NEIm_1.2, NEIm_1.3, NEIm_2.3, NEIv_1.2, NEIv_1.3, NEIv_2.3, AMLm_1.2.3, AMLm_2.1.3, AMLm_3.1.2,
  AMLv_1.2.3, AMLv_2.1.3, AMLv_3.1.2, F3m_1.2.3, F3m_2.1.3, F3m_3.1.2, F3v_1.2.3, F3v_2.1.3, F3v_3.1.2]
