"""The runtime for a cluster's nodes, with the libraries that it needs. It runs from any folder."""

import platform
import re
import shutil
from pathlib import Path

from staging import LOADED_ON_DEMAND, Build, binaries_in, open_to_all, output_of

GLIBC = re.compile(r"lib(c|m|mvec|dl|rt|pthread)\.so")
# The site's MPI and NVIDIA's libraries share these with dtc-run, and may need newer ones.
FALLBACK = re.compile(r"lib(stdc\+\+|gcc_s)\.so")


def found_by_loader(listing: str) -> dict[str, Path]:
    """Reads what ldd or `ldconfig -p` prints, in which the first of a name is the one used."""
    if missing := re.search(r"(\S+) => not found", listing):
        raise FileNotFoundError(f"{missing[1]} is not installed")
    pairs = re.findall(r"^\s+(\S+)(?: \(.*x86-64.*\))? => (/.*?)(?: \(0x\w+\))?$", listing, re.M)
    return {name: Path(path) for name, path in reversed(pairs)}


def libraries_for(program: Path) -> dict[str, Path]:
    installed = found_by_loader(output_of("/sbin/ldconfig", "-p"))
    if missing := LOADED_ON_DEMAND.keys() - installed.keys():
        raise FileNotFoundError(f"{min(missing)} is not installed")
    libraries = {name: installed[name] for name in LOADED_ON_DEMAND}
    libraries |= found_by_loader(output_of("ldd", program, *libraries.values()))
    return {name: path.resolve() for name, path in libraries.items() if not GLIBC.match(name)}


def copy_licences(libraries: list[Path], folder: Path) -> None:
    # dpkg knows some files under /lib and others under /usr/lib.
    patterns = [f"*{str(path).removeprefix('/usr')}" for path in libraries]
    owners = re.findall(r"^([^\s:]+):", output_of("dpkg-query", "--search", *patterns), re.M)
    owners += ["libarchive13", "libtiff6"]  # They are linked statically.
    # Debian's copyright files refer to these.
    shutil.copytree("/usr/share/common-licenses", folder / "common-licenses")
    for package in set(owners):
        # Containers often leave documentation out.
        if (notice := Path("/usr/share/doc", package, "copyright")).exists():
            shutil.copy(notice, folder / package)
    versions = output_of("dpkg-query", "--show", *set(owners))
    (folder / "debian-packages.txt").write_text(versions)


def search_in(binary: Path, folder: Path) -> None:
    """A path from the file's own place, which LD_LIBRARY_PATH still overrides."""
    path = "$ORIGIN" if binary.parent == folder else f"$ORIGIN/../lib/{folder.name}"
    output_of("patchelf", "--set-rpath", path, binary)


def write(build: Build, scratch: Path, compress: bool) -> Path:
    tree = scratch / f"dtc-runtime-{build.version}"
    build.install(tree, "--component", "runtime")
    bundled, fallback = tree / "lib" / "bundled", tree / "lib" / "fallback"
    bundled.mkdir()
    fallback.mkdir()
    libraries = libraries_for(tree / "bin" / "dtc-run")
    for name, path in libraries.items():
        shutil.copy(path, (fallback if FALLBACK.match(name) else bundled) / name)
    for binary in [*binaries_in(tree), *bundled.iterdir()]:
        search_in(binary, bundled)
    copy_licences(list(libraries.values()), tree / "share" / "licences")

    open_to_all(tree)
    tarball = scratch / f"{tree.name}-{platform.machine()}.tar{'.gz' if compress else ''}"
    flags = ["--create", "--auto-compress", "--sort=name", "--owner=root:0", "--group=root:0"]
    output_of("tar", *flags, "--file", tarball, tree.name, cwd=scratch)
    return tarball
