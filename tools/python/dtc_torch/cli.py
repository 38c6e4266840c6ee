"""The `dtc-torch` command."""

import argparse
import sys
from importlib import metadata

from dtc_torch.errors import Error
from dtc_torch.forwarding import forward_to_wandb
from dtc_torch.state_dicts import convert
from dtc_torch.tokenizing import cli as tokenizing


def run_convert(arguments: argparse.Namespace) -> str:
    count = convert(arguments.source, arguments.output, arguments.key)
    return f"Wrote {count} tensors to {arguments.output}"


def run_wandb(arguments: argparse.Namespace) -> str:
    given = {key: vars(arguments)[key] for key in ("project", "entity", "name")}
    settings = {key: value for key, value in given.items() if value is not None}
    count = forward_to_wandb(arguments.run, arguments.patience, **settings)
    return f"Forwarded {count} lines of {arguments.run}"


def version() -> str:
    try:
        return metadata.version("dtc-torch")
    except metadata.PackageNotFoundError:
        return "(not installed)"


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="dtc-torch", description="Connects dtc with Python's tools."
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {version()}")
    commands = parser.add_subparsers(dest="command", required=True)

    command = commands.add_parser("convert", help="turn a saved state dict into safetensors")
    command.add_argument("source", help="what torch.save wrote: a .pth, .pt, .bin or .ckpt file")
    command.add_argument("-o", "--output", required=True, help="the safetensors file to write")
    command.add_argument("--key", help="which state dict, if the file holds several")
    command.set_defaults(action=run_convert)

    tokenizing.add_arguments(commands.add_parser("tokenize", help="turn text into tokens"))

    command = commands.add_parser("wandb", help="forward a run to Weights & Biases as it trains")
    command.add_argument("run", help="the run's folder")
    for key in ("project", "entity", "name"):
        command.add_argument(f"--{key}", help=f"the {key} in Weights & Biases")
    command.add_argument(
        "--patience",
        type=float,
        default=60,
        metavar="SECONDS",
        help="how long to wait for a run that is not training (default: 60)",
    )
    command.set_defaults(action=run_wandb)

    arguments = parser.parse_args()
    try:
        print(arguments.action(arguments))
    except Error as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    return 0
