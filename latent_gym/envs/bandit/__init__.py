"""Multi-task linear bandits: made-up tasks, and replays of a ratings table."""
