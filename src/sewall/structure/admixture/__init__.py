"""Maximum-likelihood admixture model, and selection of the number of clusters."""
