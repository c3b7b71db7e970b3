"""The parts of a `Simulation`: its predictors, its response, and how its rows are drawn."""
