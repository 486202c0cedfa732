"""The default planner: optimism in proportion to the variance. It has no regret proof."""

import numpy as np

from latent_agents.tabular.counts import Floats
from latent_agents.tabular.model import Model
from latent_agents.tabular.planners.denoising import denoised
from latent_agents.tabular.planners.value_iteration import iterate_values


def optimism(model: Model, values: Floats, sweeps: int, rng: np.random.Generator) -> Floats:
    """Value iteration with the doubt ln(e + t / n) / 4n, for a pair tried n times in t steps."""
    visits = model.visits + 1e-12
    return iterate_values(
        denoised(model), values, sweeps, 0.25 * np.log(np.e + visits.sum() / visits) / visits
    )
