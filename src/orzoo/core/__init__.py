"""What every family shares: the game protocol, the batch runner, seeding and compiling."""
