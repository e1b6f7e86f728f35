"""The simulation of a day: pure functions of a batched state, in float64."""
