"""Agents for multi-task linear bandits."""
