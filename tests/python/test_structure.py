"""The source keeps the shape that docs/architecture.md describes."""

import re
import subprocess
from collections import Counter
from fnmatch import fnmatch

from support import ROOT

ARCHITECTURE = (ROOT / "docs" / "architecture.md").read_text()
PREFIXES = {
    "support": "arena diagnostic elements file line_pool number os range_map table target text",
    "ir": "ir parse scan verify",
    "cpu": "cpu lane special",
    "ptx": "ptx",
    "interp": "access affine box chain dims emit event frame guard lower pack packer phi pieces plan ptx "
    "queue spin structure term tile_cache varying view waiters window",
    "gpu": "axis_info gen generate gpu layout",
    "session": "case coverage device executor finding journal kernel launch model npy options outputs "
    "progress report session tensor",
    "tools_observe": "formula observer shadows snapshot write_log",
    "tools_check": "check checker claims ordering padding screen taint trial",
    "tools_debug": "array debug history places prompt statement trap",
    "tools_diff": "bound diff reference results",
    "tools_explain": "exact replay wide",
    "tools_trace": "heap trace tracer",
    "tools_emit": "emit_tool",
    "tools_profile": "profile",
    "tools_record": "record",
    "tools_run": "run_tool",
    "api": "adapter api tilesim",
}


def section(title):
    return ARCHITECTURE.partition(f"## {title}")[2].partition("\n## ")[0]


def folders():
    rows = re.findall(r"^\| `([\w/*]+)` \|.*\|(.*)\|$", section("Folders"), re.MULTILINE)
    return {folder: re.findall(r"`([\w/*]+)`", allowed) for folder, allowed in rows}


def sources(*suffixes):
    tops = {folder.partition("/")[0] for folder in folders()}
    paths = (path for top in sorted(tops) for path in (ROOT / top).rglob("*") if path.suffix in suffixes)
    return {str(path.relative_to(ROOT)): path.read_text() for path in paths}


def lines_with(pattern, files):
    return [
        f"{name}: {line}"
        for name, text in files.items()
        for line in text.splitlines()
        if re.search(pattern, line)
    ]


def is_within(folder, pattern):
    """`a` is that folder alone, and `a/*` also has its subfolders."""
    return folder == pattern.removesuffix("/*") or fnmatch(folder, pattern)


def test_dependencies_go_one_way():
    table = folders()
    built = set(re.findall(r"subdir\('(\w+)'\)", (ROOT / "meson.build").read_text()))
    assert built <= {folder.partition("/")[0] for folder in table}
    for name, text in sources(".c", ".h").items():
        (row,) = (pattern for pattern in table if is_within(name.rpartition("/")[0], pattern))
        for used in re.findall(r'#include "([\w/]+)/', text):
            assert any(is_within(used, pattern) for pattern in [row, *table[row]]), (name, used)


def test_no_opcode_is_compared_by_position():
    codes = "|".join(re.findall(r"^OP\((\w+),", (ROOT / "ir" / "ops.def").read_text(), re.MULTILINE))
    pattern = rf"(<|[^-]>|<=|>=|\s-) *IR_({codes})\b|\bIR_({codes}) *[<>+]"
    assert re.search(pattern, "code >" + "= IR_SQRT")
    assert lines_with(pattern, sources(".c", ".h")) == []


def test_no_capability_is_compared_with_a_number():
    pattern = r"(capability|\.arch)( *//? *10)? *([<>]=?|[=!]=) *[\dA-Z(]"
    assert re.search(pattern, "target->capability / 10 == 9")
    assert lines_with(pattern, sources(".c", ".h", ".py")) == []


def test_no_type_is_defined_twice():
    pattern = r"^\} (\w+);|^typedef \w+(?: \w+)? \{.*\} (\w+);|^typedef (?!struct|enum)[^;(]*?([A-Z]\w+)[;(]"
    texts = sources(".c", ".h").values()
    names = Counter(max(found) for text in texts for found in set(re.findall(pattern, text, re.MULTILINE)))
    assert names["Launch"] == names["Taint"] == 1
    assert [name for name, count in names.items() if count > 1 and name != "LIST"] == []


def test_every_global_has_a_prefix_of_its_folder():
    listing = subprocess.check_output(
        ["nm", "-A", "-g", "--defined-only", *(ROOT / "build" / "libcore.a.p").glob("*.o")], text=True
    )
    symbols = re.findall(
        r"libcore\.a\.p/(?:meson-generated_\.\._)?(\w+)\.c\.o:\w+ \w (\w+)$", listing, re.MULTILINE
    )
    assert len(symbols) > 500
    strays = []
    for unit, symbol in symbols:
        (prefixes,) = (words for folder, words in PREFIXES.items() if unit.startswith(f"{folder}_"))
        if not f"{symbol.lower()}_".startswith(tuple(f"{word}_" for word in prefixes.split())):
            strays.append(f"{unit}: {symbol}")
    assert strays == []


def test_the_page_names_every_file_of_an_elementwise_op():
    named = re.findall(
        r"^\| `([\w/.]+)` \|", section("Adding an op").partition("Any other op")[0], re.MULTILINE
    )
    files = sources(".c", ".h", ".def")
    assert set(named) == {name for name, text in files.items() if re.search(r"\bIR_FLOOR\b|\(FLOOR,", text)}
    assert f"touches {len(named)} files" in section("Adding an op")


def test_the_product_does_not_mock():
    assert lines_with(r"(import|from) unittest\b", sources(".py")) == []
