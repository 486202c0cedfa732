"""From a file of logs to a folder of results."""

import logging
import unicodedata
import warnings
from collections.abc import Hashable, Iterator, Mapping, Sequence
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from latent_gym.clustering.profiles import Clusters, Profile
from latent_gym.data.logs.steps import END
from latent_gym.data.trajectories import Trajectories
from latent_gym.data.trajectory_tables import read_trajectories
from latent_gym.data.writing import write_table
from latent_gym.pages import write_page

MODEL = "model.npz"
OUTPUTS = (MODEL, "labels.csv", "transitions.csv", "report.html")
_NEAR_CHANCE = 0.8  # The expected error, as a share of that of always naming the largest cluster.

logger = logging.getLogger("latent_gym")


def cluster_file(
    path: Path, folder: Path, reading: Mapping[str, Any], fitting: Mapping[str, Any]
) -> list[Profile]:
    """Cluster the trajectories in `path`, write `OUTPUTS` to `folder`, and return the clusters' profiles.

    `reading` holds arguments of `read_trajectories`, and `fitting` those of `MarkovMixture`.
    """
    _check_folder(path, folder)
    data = read_trajectories(path, **reading)
    if not data.lengths.any():
        raise ValueError(
            f"every trajectory in {path} has a single state. Check the id column, or give --split if "
            "each cell holds a whole trajectory"
        )
    logger.info(
        "Clustering %s trajectories with %s steps among %s states",
        *(f"{count:,}" for count in (len(data), data.lengths.sum(), len(data.state_labels))),
    )
    model, cautions = _fit(data, fitting)
    logger.info("Describing the clusters")
    clusters = Clusters(data, model.predict_proba(data))
    profiles = clusters.profiles()
    cautions += _cautions(model, clusters)
    for caution in cautions:
        logger.warning("Warning: %s", caution)
    model.save(folder / MODEL)
    write_table(clusters.label_table(), folder / "labels.csv", keys=["id"])
    write_table(clusters.transition_table(), folder / "transitions.csv")
    write_page(
        folder / "report.html",
        "cluster.html",
        name=path.name,
        data=data,
        model=model,
        profiles=profiles,
        grid_states=[data.state_labels[state] for state in clusters.grid_states],
        end=END,
        cautions=cautions,
    )
    return profiles


def _fit(data: Trajectories, fitting: Mapping[str, Any]) -> tuple[Any, list[str]]:
    """The fitted estimator, and its warnings."""
    model = entry_points(group="latent_gym.estimators")["markov-mixture"].load()(**fitting)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        model.fit(data)
    return model, [str(each.message) for each in caught if issubclass(each.category, UserWarning)]


def _cautions(model: Any, clusters: Clusters) -> Iterator[str]:
    if not model.converged_:
        yield "the fit was still changing when it stopped, so some labels may be unsettled"
    if model.n_components == "auto" and model.n_components_ == model.max_components:
        yield "the search stopped at its largest number of clusters; --k can set a larger one"
    if model.n_components_ > 1 and 1 - clusters.certainty.mean() > _NEAR_CHANCE * (1 - max(model.weights_)):
        yield "the clusters overlap so much that the labels are little better than guesses"
    if alike := _lookalikes(clusters.data.state_labels):
        yield f"states count as typed, so {alike[0]!r} and {alike[1]!r} are two states"


def _lookalikes(states: Sequence[Hashable]) -> tuple[str, str] | None:
    """Two names that differ only in letter case, width or a final point, and may be slips of the pen."""
    first_of: dict[str, str] = {}
    for name in map(str, states):
        key = unicodedata.normalize("NFKC", name).casefold().removesuffix(".0").removesuffix(".")
        is_letter = len(key) == 1 and key.isalpha()  # As codes, a and A are seldom meant to be the same.
        if not is_letter and first_of.setdefault(key, name) != name:
            return first_of[key], name
    return None


def _check_folder(path: Path, folder: Path) -> None:
    """Only an earlier run's results may be replaced. A run writes its model first."""
    if any(each.exists() and not each.is_dir() for each in (folder, *folder.parents)):
        raise ValueError(f"{folder} is not a folder; choose another --out")
    for output in (folder / name for name in OUTPUTS):
        if output.exists() and (output.samefile(path) or not (folder / MODEL).exists()):
            raise ValueError(f"{output} exists and is not from an earlier clustering; choose another --out")
