"""How tables hold trajectories: the long form and the wide one."""
