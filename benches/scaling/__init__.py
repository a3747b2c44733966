"""The parts of `benches/scale`."""
