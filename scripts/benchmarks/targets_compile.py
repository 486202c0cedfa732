"""What each family's first use costs, with nothing compiled yet."""

import os
import resource
import subprocess
import sys
import tempfile

from harness import Figure, report

FAMILIES = {
    "rich observations": ("RichObsGridVector-v0", "spectral-ucrl"),
    "mixtures": ("MixturePermuted-v0", "mixture-agent"),
    "bandits": ("MultiTaskLinearBandit-v0", "projected-lin-ucb"),
}


def cpu_seconds(env: str, agent: str, cache: str) -> float:
    code = f"import latent_gym; latent_gym.compare({env!r}, {agent!r}, steps=4000, seeds=1, progress=False)"
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.check_call([sys.executable, "-c", code], env=os.environ | {"NUMBA_CACHE_DIR": cache})
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def compiling(env: str, agent: str) -> float:
    """A short run in a new process with an empty cache, less the same run again."""
    with tempfile.TemporaryDirectory() as cache:
        return cpu_seconds(env, agent, cache) - cpu_seconds(env, agent, cache)


if __name__ == "__main__":
    figures = (Figure(f"{name}: CPU seconds", compiling(*run), at_most=15) for name, run in FAMILIES.items())
    sys.exit(report(figures))
