"""The parts of `benches/compare`."""


class BenchmarkError(Exception):
    """The run cannot give a figure that deserves trust."""
