"""Reference tables: simulation, storage and streaming."""
