"""The Gaussian models on a tree, which the commands fit, simulate and compare."""
