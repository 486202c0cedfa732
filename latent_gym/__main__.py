"""`python -m latent_gym` is the command `latent-gym`."""

import sys

from latent_gym.cli import main

if __name__ == "__main__":
    sys.exit(main())
