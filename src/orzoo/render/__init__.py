"""Drawing, and where pictures go."""
