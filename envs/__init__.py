"""Versioned entry modules, in the manner of PettingZoo: `from orzoo.envs import cvrptw_v0`."""
