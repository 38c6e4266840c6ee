"""What both packages start from."""

import subprocess
from pathlib import Path

# The libraries that dtc-run loads only when a plan needs them, so that no tool can see them in it,
# and the Debian packages that have them. MPI and NVIDIA's libraries are the site's own.
LOADED_ON_DEMAND = {
    "libdnnl.so.2": "libdnnl2",
    "liblapack.so.3": "libopenblas0-pthread | liblapack.so.3",
}


def output_of(*command: str | Path, cwd: Path | None = None) -> str:
    return subprocess.run(command, cwd=cwd, check=True, capture_output=True, text=True).stdout


def binaries_in(tree: Path) -> list[Path]:
    files = [*tree.glob("bin/*"), *tree.glob("lib/*.so*")]
    return sorted(file for file in files if not file.is_symlink())


def open_to_all(tree: Path) -> None:
    """Undoes the umask of whoever builds."""
    output_of("chmod", "-R", "u+w,a+rX,go-w,g-s", tree)


class Build:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.version = output_of(folder / "bin" / "dtc-run", "--version").split()[1]

    def install(self, prefix: Path, *flags: str) -> None:
        output_of("cmake", "--install", self.folder, "--strip", "--prefix", prefix, *flags)
