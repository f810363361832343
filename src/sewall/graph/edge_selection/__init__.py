"""``sewall graph edges``: the number of migration edges, from existing runs of TreeMix or OrientAGraph."""
