"""Codes for Box observations: a linear view without distractors, and a Gaussian codebook in that view."""
