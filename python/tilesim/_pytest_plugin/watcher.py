"""Gives each test what was launched and found during its setup, its call and its teardown."""

from __future__ import annotations

import atexit
import contextlib
import os
import sys
from collections.abc import Generator, Iterator
from typing import Any

import pytest

from tilesim import _session
from tilesim._pytest_plugin import budget, golden
from tilesim._pytest_plugin.journal import Journal, Outcome, in_session, judge
from tilesim._pytest_plugin.summary import Summary, key_of

_Wrapper = Generator[None, Any, None]
_COMPLAINTS = {
    "check": "tilesim found bugs in this test's kernels",
    "diff": "the GPU's results differ from tilesim's reference",
}


def _judges_launches() -> bool:
    """`diff --against` numbers the launches of the whole run, so no test can be judged alone."""
    return _session.current.verb in _COMPLAINTS and "against" not in dict(_session.current.settings)


class Watcher:
    def __init__(self, config: pytest.Config) -> None:
        self.golden: contextlib.AbstractContextManager[golden.Trial] | None = None
        self._config, self._summary = config, Summary()
        self._journal: Journal | None = None
        self._settings: _session.Settings = []
        self._is_asked_for = self._has_blamed_a_test = self._has_failed_outside = False
        self._launches, self._has_counted = 0, False
        self._complaint, self._keys = "", list[str]()

    def start(self, verb: str | None) -> None:
        """With a verb from --tilesim, or under the command."""
        settings = _session.current.settings if _session.is_started() else []
        self._is_asked_for = bool(verb) or "journal" in dict(settings)
        if verb and dict(settings).get("verb") != verb:
            settings = [*(pair for pair in settings if pair[0] != "output"), ("verb", verb)]
            _session.start_for_command(settings)
        if self._is_asked_for and self._is_watching():
            writing = self._open_journal().writing(settings)
            _session.start_for_command(writing)
            _session.pass_to_subprocesses(writing)

    def _is_watching(self) -> bool:
        if not _session.is_started():
            return False
        is_wanted = self._is_asked_for or self._config.getoption("tilesim_require_launch")
        return _judges_launches() or (is_wanted and _session.current.verb == "run")

    def _open_journal(self) -> Journal:
        self._settings = _session.current.settings
        if self._journal is None:
            self._journal = Journal(self._settings)
            if "journal" not in dict(self._settings):
                atexit.register(self._judge_the_rest, os.getpid())
        return self._journal

    def _take_outcome(self) -> Outcome:
        return judge(self._settings, self._journal.take_new_lines()) if self._journal else Outcome()

    def _fails(self, outcome: Outcome) -> bool:
        options = dict(self._settings)
        return outcome.has_failed and (options.get("verb") in _COMPLAINTS or options.get("strict") == "true")

    @contextlib.contextmanager
    def _watching(self) -> Iterator[None]:
        """A session of its own reports a finding again that an earlier test had."""
        self._has_counted = self._is_watching()
        if not self._has_counted:
            yield
            return
        journal = self._open_journal()
        self._has_failed_outside |= self._fails(self._take_outcome())
        with in_session(journal.writing(self._settings)) as session:
            yield
            latest = _session.current
        outcome = self._take_outcome()
        self._launches += outcome.launches + session.launch_count() + latest.launch_count()
        self._keys = [key_of(finding) for finding in outcome.findings]
        if self._fails(outcome):
            complaint = _COMPLAINTS.get(session.verb, _COMPLAINTS["check"])
            self._complaint = f"{complaint}; the report is in the test's standard error"

    def _budget(self) -> contextlib.AbstractContextManager[None]:
        seconds = self._config.getoption("tilesim_budget")
        return budget.limited_to(seconds) if seconds else contextlib.nullcontext()

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_setup(self) -> _Wrapper:
        self.golden, self._launches = None, 0
        with self._watching(), self._budget():
            yield

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_call(self) -> _Wrapper:
        if self.golden is None:
            with self._watching(), self._budget():
                yield
            return
        with self.golden as trial, self._budget():
            trial.has_passed = (yield).excinfo is None
        self._launches, self._has_counted = self._launches + trial.launches, True
        self._complaint = trial.complaint if trial.has_passed else ""

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_teardown(self) -> _Wrapper:
        with self._watching():
            yield

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: pytest.Item, call: pytest.CallInfo[None]) -> _Wrapper:
        """A report carries its facts from a worker of pytest-xdist to the process that sums up."""
        complaint, keys, self._complaint, self._keys = self._complaint, self._keys, "", []
        has_raised = call.excinfo is not None or bool(getattr(item, "_excinfo", None))  # unittest's way
        is_idle = call.when == "call" and not has_raised and self._has_counted and not self._launches
        if is_idle and self._config.getoption("tilesim_require_launch"):
            complaint, is_idle = complaint or "the test launched no kernel", False
        if complaint and (call.excinfo is None or call.excinfo.errisinstance(pytest.skip.Exception)):
            call.excinfo = (
                type(call).from_call(lambda: pytest.fail(complaint, pytrace=False), call.when).excinfo
            )
        report = (yield).get_result()
        if complaint or keys or is_idle:
            report.tilesim = {"findings": keys, "is_idle": is_idle, "is_blamed": bool(complaint)}

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        facts = getattr(report, "tilesim", {})
        self._has_blamed_a_test |= facts.get("is_blamed", False)
        for key in facts.get("findings", ()):
            self._summary.tests_by_finding[key][report.nodeid] = None
        if facts.get("is_idle") and report.passed and self._is_asked_for:
            self._summary.without_launch.append(report.nodeid)
        if report.skipped and budget.REASON in str(report.longrepr):
            self._summary.over_budget.append(report.nodeid)

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self._journal is None:
            return
        self._journal.take_new_lines()
        whole = judge(self._settings, self._journal.read())
        self._summary.findings = whole.findings
        is_unclaimed = any(
            finding["severity"] == "error"
            and not finding.get("in_baseline")
            and key_of(finding) not in self._summary.tests_by_finding
            for finding in whole.findings
        )
        fails = self._has_failed_outside or (
            self._fails(whole) and (is_unclaimed or not self._has_blamed_a_test)
        )
        if fails and session.exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED):
            self._has_failed_outside, session.exitstatus = True, pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        lines = list(self._summary.lines(self._config.getoption("verbose") > 0))
        if self._has_failed_outside:
            lines.append("the run fails for what was found outside any test")
        if lines:
            terminalreporter.section("tilesim")
            terminalreporter.write_line("\n".join(lines))

    def _judge_the_rest(self, process: int) -> None:
        """Threads and exit handlers may launch after pytest has chosen its status."""
        if os.getpid() == process and self._journal and self._fails(self._take_outcome()):
            print("tilesim: the run fails for what was found after the last test", file=sys.stderr)
            self._journal.close()
            sys.stdout.flush()
            os._exit(pytest.ExitCode.TESTS_FAILED)
