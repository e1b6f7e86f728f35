"""Multi-vehicle routing."""
