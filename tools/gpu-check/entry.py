#!/usr/bin/env python3
"""The bundle's command, which is copied there as `gpu-check`."""

import sys
from pathlib import Path

if __name__ == "__main__":
    # The bundle may lie in a folder that many share.
    sys.dont_write_bytecode = True
    from gpu_check.cli import main

    sys.exit(main(Path(__file__).resolve().parent))
