"""The tabular agents: each is a decoder and a planner."""

import math

from latent_agents.tabular.agent import TabularAgent
from latent_agents.tabular.decoders.identity import no_pooling
from latent_agents.tabular.decoders.search import EvidenceSearch
from latent_agents.tabular.decoders.three_views import three_view_supports
from latent_agents.tabular.planners.confidence_sets import extended_value_iteration
from latent_agents.tabular.planners.optimism import optimism
from latent_agents.tabular.planners.sampling import posterior_sampling


class SpectralUCRL(TabularAgent):
    """The default: learns the hidden states while it acts, and explores by variance-aware optimism."""

    decoder = EvidenceSearch()
    planner = staticmethod(optimism)


class SpectralPSRL(TabularAgent):
    """Learns the hidden states as `SpectralUCRL` does, and explores by posterior sampling."""

    decoder = EvidenceSearch()
    planner = staticmethod(posterior_sampling)


class UCRL(TabularAgent):
    """`SpectralUCRL` with no pooling."""

    decoder = staticmethod(no_pooling)
    planner = staticmethod(optimism)


class PSRL(TabularAgent):
    """`SpectralPSRL` with no pooling."""

    decoder = staticmethod(no_pooling)
    planner = staticmethod(posterior_sampling)


class UCRL2(TabularAgent):
    """The textbook algorithm of Jaksch, Ortner and Auer (2010)."""

    decoder = staticmethod(no_pooling)
    planner = staticmethod(extended_value_iteration)
    audits = False
    plan_life = math.inf


class SLUCRL(UCRL2):
    """UCRL2 on states found by tensor decomposition, after Azizzadenesheli, Lazaric and Anandkumar (2016)."""

    decoder = staticmethod(three_view_supports)
