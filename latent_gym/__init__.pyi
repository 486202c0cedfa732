from .data.trajectories import Trajectories as Trajectories
from .data.trajectory_tables import read_trajectories as read_trajectories
from .envs.rich_observation_wrapper import RichObservation as RichObservation
from .experiment.checker import check_agent as check_agent
from .experiment.comparison import compare as compare
from .experiment.protocol import Agent as Agent
from .experiment.protocol import UnsupportedSpaceError as UnsupportedSpaceError
from .metrics import clustering_error as clustering_error
