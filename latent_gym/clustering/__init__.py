"""What `latent-gym cluster` does: fit a mixture to trajectories, and describe its clusters."""
