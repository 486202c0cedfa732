"""The parts of `MixtureAgent`: what it remembers, and how it plans."""
