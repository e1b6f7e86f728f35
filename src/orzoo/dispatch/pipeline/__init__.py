"""Making tasks: places, roads, weather, events and the reference, a step to a module."""
