"""Plumbing that knows no game: errors, argument checks, files, memory and processes."""
