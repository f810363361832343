"""TreeMix's model: the graph data structure, its topology moves, and its likelihood."""
