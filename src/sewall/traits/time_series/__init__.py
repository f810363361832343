"""``sewall traits series``: estimation of selection and migration from a trait sampled over time."""
