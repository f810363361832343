"""Reference tables from user-defined Python simulators."""
