"""Named features, a user's choice of them, and their assembly into observations."""
