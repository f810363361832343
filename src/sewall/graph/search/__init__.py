"""The search over graph topologies."""
