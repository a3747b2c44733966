"""The parts of `benches/compare` and `benches/memory`."""


class BenchmarkError(Exception):
    """The run cannot give a figure that deserves trust."""
