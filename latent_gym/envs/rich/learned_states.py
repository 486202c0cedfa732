"""An agent's learned states beside the true ones: a score and a picture."""

from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium import Env

from latent_gym.envs.drawing import WALL
from latent_gym.envs.emissions.base import Emission
from latent_gym.mdp.checks import Indices

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PATCHES = 12  # A cell is a square of this many patches a side.
_MAX_NUMBERED_CELLS = 400


def decoding_score(agent: Any, emission: Emission, states: Indices) -> dict[str, float]:
    """The adjusted Rand index of `agent.decode` over the observations of `states` that it can decode."""
    if not hasattr(agent, "decode"):
        return {}
    from sklearn.metrics import adjusted_rand_score

    observations, owners = emission.probe(states)
    learned = np.asarray(agent.decode(observations))
    known = learned >= 0
    return {"ari": float(adjusted_rand_score(owners[known], learned[known])) if known.any() else 0.0}


def plot_learned_states(env: Env[Any, Any], agent: Any) -> "Figure":
    """Colour each cell of a rich-observation env by the states that `agent` gives its observations.

    A cell of one colour is decoded as one state, and bears that state's number. White stands for ids that the
    agent has not met.
    """
    from matplotlib import colormaps
    from matplotlib.figure import Figure

    hidden: Any = env.unwrapped
    if not hasattr(hidden, "emission") or not hasattr(agent, "decode"):
        raise ValueError("plotting learned states needs one of the RichObs envs and an agent with decode()")
    cells = hidden.layout.cells
    observations, owners = hidden.emission.probe(cells[cells != WALL])
    learned = np.asarray(agent.decode(observations))
    hues = colormaps["hsv"](np.arange(learned.max() + 1) * 0.618034 % 1)[:, :3]
    tints = np.resize([0.35, 0.55, 0.75], (len(hues), 1))
    palette = np.vstack([1 - tints * (1 - 0.9 * hues), np.ones(3)])
    rows, columns = cells.shape
    figure = Figure(figsize=(6, max(1.5, min(9, 6 * rows / columns)) + 0.4), layout="constrained")
    axes = figure.subplots()
    picture = np.full((rows, _PATCHES, columns, _PATCHES, 3), 0.25)
    for row, column in np.argwhere(cells != WALL):
        found = np.sort(learned[owners == cells[row, column]])
        shares = found[np.arange(_PATCHES**2) * len(found) // _PATCHES**2]
        picture[row, :, column] = palette[shares].reshape(_PATCHES, _PATCHES, 3)
        if found[-1] >= 0 and cells.size <= _MAX_NUMBERED_CELLS:
            commonest = np.bincount(found[found >= 0]).argmax()
            size = min(14, 140 / max(rows, columns))
            axes.text(column + 0.5, row + 0.5, str(commonest), ha="center", va="center", size=size)
    axes.imshow(
        picture.reshape(rows * _PATCHES, -1, 3), extent=(0, columns, rows, 0), interpolation="nearest"
    )
    axes.set(xticks=range(columns), yticks=range(rows), xticklabels=[], yticklabels=[])
    axes.tick_params(length=0)
    axes.grid(color="0.25")
    axes.set_title(f"{len(np.unique(learned[learned >= 0]))} learned states on {cells.max() + 1} true states")
    return figure
