"""The environments, one family a module or package."""
