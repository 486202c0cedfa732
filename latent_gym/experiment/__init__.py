"""The agent protocol, the loop, sweeps, statistics, plots and reports."""
