"""``sewall traits abc``: models on a tree, compared and estimated by simulation."""
