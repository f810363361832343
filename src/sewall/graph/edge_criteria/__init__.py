"""OptM's criteria for the number of migration edges, which ``fit`` and ``edges`` both report."""
