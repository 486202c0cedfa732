"""Mixtures of MDPs: each episode runs in one of a few hidden models."""
