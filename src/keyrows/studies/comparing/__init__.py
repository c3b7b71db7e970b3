"""The parts of `compare`: its runs, how they are scored, and its result."""
