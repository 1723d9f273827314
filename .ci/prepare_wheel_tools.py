"""Makes the libraries of a conda environment fit to be carried by a wheel. make-wheel runs it once."""

import json
import shutil
import sys
from pathlib import Path

TOOLS = Path(sys.argv[1])
TERMINAL_FOLDERS = b"/etc/terminfo:/lib/terminfo:/usr/share/terminfo"


def use_the_systems_terminals() -> None:
    """ncurses would look in this environment, and the debugger's prompt could not edit its line elsewhere."""
    library = (TOOLS / "lib/libtinfo.so.6").resolve()
    own = bytes(TOOLS / "share/terminfo")
    size = max(len(own), len(TERMINAL_FOLDERS)) + 1  # conda pads such paths with zeros
    code = library.read_bytes()
    assert own.ljust(size, b"\0") in code
    library.write_bytes(code.replace(own.ljust(size, b"\0"), TERMINAL_FOLDERS.ljust(size, b"\0")))


def licences_of(package: str) -> Path:
    (record,) = TOOLS.glob(f"conda-meta/{package}-[0-9]*.json")
    return Path(json.loads(record.read_text())["extracted_package_dir"], "info/licenses")


def collect_licences(folder: Path) -> None:
    for package in ("sleef", "jansson", "libedit", "ncurses"):
        shutil.copytree(licences_of(package), folder / package)
    shutil.copytree(TOOLS / "share/licenses/gcc", folder / "libgomp")
    # Its package has the exception, but not the licence that this is an exception to.
    shutil.copy(licences_of("binutils_impl_linux-64") / "COPYING3", folder / "libgomp")


use_the_systems_terminals()
collect_licences(TOOLS / "licenses.partial")
(TOOLS / "licenses.partial").rename(TOOLS / "licenses")
