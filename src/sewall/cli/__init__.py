"""The ``sewall`` command: parse the arguments, call one library function, and print its summary."""

from sewall.cli.entry_point import main

__all__ = ["main"]
