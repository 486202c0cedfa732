"""Estimators and an agent for mixtures of Markov chains and MDPs."""
