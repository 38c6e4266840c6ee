"""The .deb: the installed tree in /opt/dtc, and links in /usr/bin that leave the name dtc alone."""

import os
from pathlib import Path

from staging import LOADED_ON_DEMAND, Build, binaries_in, open_to_all, output_of

NAME = "dtc-ml"
PREFIX = Path("/opt/dtc")
COMMANDS = ["dtc-ml", "dtc-run", "dtc-opt"]
DESCRIPTION = """compiler and runtime for distributed training
 dtc compiles a model, its optimizer and a layout over CPU ranks or NVIDIA GPUs
 into a plan, which dtc-run trains.
 .
 The command is dtc-ml, because /usr/bin/dtc is the device tree compiler. With
 /opt/dtc/bin first on the PATH it is also dtc."""


def linked_packages(tree: Path, scratch: Path) -> str:
    # dpkg-shlibdeps wants to be in a source package.
    (scratch / "debian").mkdir()
    (scratch / "debian" / "control").write_text(f"Source: {NAME}\n")
    # It finds LLVM through a link of the -dev package, which has no such information.
    flags = ["-O", "--ignore-missing-info"]
    variables = output_of("dpkg-shlibdeps", *flags, *binaries_in(tree), cwd=scratch)
    return variables.strip().removeprefix("shlibs:Depends=") + ", libllvm22"


def maintainer() -> str:
    name, address = os.environ.get("DEBFULLNAME", "The dtc project"), os.environ.get("DEBEMAIL")
    return f"{name} <{address}>" if address else name


def write(build: Build, scratch: Path, compress: bool) -> Path:
    root = scratch / "root"
    tree = root / PREFIX.relative_to("/")
    build.install(tree)
    (root / "usr" / "bin").mkdir(parents=True)
    for command in COMMANDS:
        (root / "usr" / "bin" / command).symlink_to(PREFIX / "bin" / command)

    architecture = output_of("dpkg", "--print-architecture").strip()
    needs = [linked_packages(tree, scratch), *LOADED_ON_DEMAND.values(), "openmpi-bin"]
    fields = {
        "Package": NAME,
        "Version": build.version,
        "Architecture": architecture,
        "Maintainer": maintainer(),
        "Installed-Size": output_of("du", "-sk", "--apparent-size", root).split()[0],
        "Depends": ", ".join(needs),
        "Recommends": "dataset-fashion-mnist, python3",
        "Section": "science",
        "Priority": "optional",
        "Description": DESCRIPTION,
    }
    (root / "DEBIAN").mkdir()
    (root / "DEBIAN" / "control").write_text("".join(f"{k}: {v}\n" for k, v in fields.items()))
    open_to_all(root)
    package = scratch / f"{NAME}_{build.version}_{architecture}.deb"
    method = "-Zxz" if compress else "-Znone"
    output_of("dpkg-deb", "--root-owner-group", method, "--build", root, package)
    return package
