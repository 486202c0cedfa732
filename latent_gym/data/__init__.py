"""Trajectories, reading tables and saving arrays."""
