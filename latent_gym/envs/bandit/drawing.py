"""Drawing an offer as text or pixels: one bar an arm, the longer the better."""

import numpy as np
from numpy.typing import NDArray

from latent_gym.mdp.checks import Floats

_TEXT_BAR = 30
_FRAME_SIDE = 320
_PALETTE = np.array([(238, 238, 232), (32, 80, 176), (96, 184, 112)], np.uint8)  # Ground, arm, best arm.


def draw_offer(task: int, regrets: Floats, render_mode: str | None) -> str | NDArray[np.uint8] | None:
    """The frame for one task's arms, given what each loses against the best."""
    lengths = 1 - 0.9 * regrets / (regrets.max() or 1)
    if render_mode == "ansi":
        lines = (
            f"{arm:>4} {'#' * round(length * _TEXT_BAR):<{_TEXT_BAR}} regret {regret:.3f}\n"
            for arm, (length, regret) in enumerate(zip(lengths, regrets, strict=True))
        )
        return f"task {task}\n{''.join(lines)}"
    if render_mode == "rgb_array":
        width = 2 * max(1, _FRAME_SIDE // len(regrets) // 2)  # Codecs want even sizes.
        filled = np.linspace(1, 0, _FRAME_SIDE)[:, None] <= lengths
        colours = (filled * (1 + (regrets == 0))).repeat(width, axis=1)
        colours[:, ::width] = 0
        return np.asarray(_PALETTE[colours])
    return None
