"""The section that ends a pytest run."""

import collections
import os
from collections.abc import Iterator, Sequence
from typing import Any

Finding = dict[str, Any]
_MOST_NAMES = 5


def key_of(finding: Finding) -> str:
    """What makes two tests' findings the same one."""
    return f"{finding['severity']}[{finding['kind']}] {finding['kernel']} {_place_of(finding)}"


def _place_of(finding: Finding) -> str:
    places = finding["locations"]
    return f"{places[0]['file']}:{places[0]['line']}" if places else ""


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def _listed(names: Sequence[str], is_verbose: bool) -> Iterator[str]:
    shown = names if is_verbose else names[:_MOST_NAMES]
    yield from shown
    if len(names) > len(shown):
        yield f"and {len(names) - len(shown)} more, which -v lists"


class Summary:
    def __init__(self) -> None:
        self.tests_by_finding: dict[str, dict[str, None]] = collections.defaultdict(dict)
        self.without_launch: list[str] = []
        self.over_budget: list[str] = []
        self.findings: Sequence[Finding] = ()

    def _describe(self, finding: Finding, is_verbose: bool) -> Iterator[str]:
        known = " (in the baseline)" * finding.get("in_baseline", False)
        yield f"  {finding['severity']}[{finding['kind']}]: {finding['message']}{known}"
        if place := _place_of(finding):
            yield f"    at {place.removeprefix(os.getcwd() + os.sep)}"
        tests = list(self.tests_by_finding.get(key_of(finding), ()))
        yield from (f"    in {name}" for name in _listed(tests, is_verbose))
        if not tests:
            yield "    outside any test: on import, or after the last one"

    def lines(self, is_verbose: bool) -> Iterator[str]:
        by_kernel = collections.defaultdict(list)
        for finding in self.findings:
            by_kernel[finding["kernel"] or "the host's code"].append(finding)
        for kernel, findings in sorted(by_kernel.items()):
            yield f"{kernel}: {_count(len(findings), 'finding')}"
            for finding in findings:
                yield from self._describe(finding, is_verbose)
        for tests, what in (
            (self.without_launch, "passed without launching a kernel"),
            (self.over_budget, "went over the budget"),
        ):
            if tests:
                yield f"{_count(len(tests), 'test')} {what}:"
                yield from (f"  {name}" for name in _listed(tests, is_verbose))
