"""Caveats that the reports of several commands share."""

RECONSTRUCTION_NOTE = (
    "The equations are rebuilt from the prose of Duchen et al. 2020, and may differ from the paper's own."
)
