"""Agents for finitely many states: a decoder that names the states, and a planner over them."""
