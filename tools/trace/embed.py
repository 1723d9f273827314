"""Joins the page's files into C arrays: `embed.py page.html OUTPUT.c`."""

import re
import sys
from pathlib import Path


def main(page: Path, output: Path) -> None:
    def included(match: re.Match[str]) -> str:
        return (page.parent / match[1]).read_text(encoding="utf-8")

    text = re.sub(r"/\* include (\S+) \*/", included, page.read_text(encoding="utf-8"))
    arrays = [
        f"const unsigned char TRACE_PAGE_PART_{number}[] = {{{','.join(map(str, part.encode()))},0}};\n"
        for number, part in enumerate(text.split("@DATA@"))
    ]
    output.write_text("".join(arrays), encoding="ascii")


main(Path(sys.argv[1]), Path(sys.argv[2]))
