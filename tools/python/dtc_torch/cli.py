"""The `dtc-torch` command."""

import argparse
import sys

from dtc_torch.errors import Error
from dtc_torch.state_dicts import convert


def main() -> int:
    parser = argparse.ArgumentParser(prog="dtc-torch", description="Prepares files for dtc.")
    commands = parser.add_subparsers(dest="command", required=True)
    command = commands.add_parser("convert", help="turn a saved state dict into safetensors")
    command.add_argument("source", help="what torch.save wrote: a .pth, .pt, .bin or .ckpt file")
    command.add_argument("-o", "--output", required=True, help="the safetensors file to write")
    command.add_argument("--key", help="which state dict, if the file holds several")
    arguments = parser.parse_args()
    try:
        count = convert(arguments.source, arguments.output, arguments.key)
    except Error as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    print(f"Wrote {count} tensors to {arguments.output}")
    return 0
