genotypes: /data/routes-1/fish.vcf
samples: samples.csv
description: the history of the native range
ignore: [(not in this step)]
priors:
  native_size: log_uniform(1000, 200000)
  native_depth_South: log_uniform(0.002, 3)
  native_drift_North: log_uniform(0.002, 3)
  native_drift_South: log_uniform(0.002, 3)
  ancient_ratio: log_uniform(0.01, 3)
  ancient_depth: log_uniform(0.01, 3)
derived: {split_South: 111 + 2 * native_size * native_depth_South}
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
scenarios:
  natives: {}
statistics: [ML1p_1, ML1p_2, HWm_1, HWm_2, HWv_1, HWv_2, HBm_1.2, HBv_1.2, FST1m_1, FST1m_2, FST1v_1, FST1v_2, FST2m_1.2,
  FST2v_1.2, NEIm_1.2, NEIv_1.2]
