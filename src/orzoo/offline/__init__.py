"""Offline datasets for every environment."""
