"""Times a training step of eight models in dtc, eager PyTorch, torch.compile and JAX."""

import sys

from comparison.cli import main

if __name__ == "__main__":
    sys.exit(main())
