"""Tells a bad record from a process that an earlier exception has left broken, as CUDA is after a failed assert.

An exception is a suspect until the process has been seen to outlive it. While there is a suspect, a record that fails
is not blamed: it is tried again in a new process. There it is the first call, so its outcome is its own.
"""

from __future__ import annotations

import traceback
from collections import Counter
from typing import NamedTuple

from mapjob._failures import Fatal, describe

# An exception may have broken what only some calls use, so a good call does not clear it. It must have been suspected
# in vain this often, each time after a good call.
FALSE_ALARMS_TO_CLEAR = 2
# In a longer run of bad records, the process is replaced only each time that the run has doubled.
EXACT_RUN = 8


class Cause(NamedTuple):
    """A type of exception, and where it was raised."""

    name: str
    file: str
    line: int

    @classmethod
    def of(cls, error: BaseException) -> Cause:
        *_, (frame, line) = traceback.walk_tb(error.__traceback__)
        return cls(type(error).__qualname__, frame.f_code.co_filename, line)


class Health:
    """A process hands it on to the one that replaces it."""

    def __init__(self) -> None:
        self.harmless: set[Cause] = set()
        self.harmful: set[Cause] = set()
        # What has been on trial with no harm shown, and how often that was after a good call.
        self.false_alarms: Counter[Cause] = Counter()
        self.has_good_call = False
        # Whether a call has failed that is to be tried in a new process.
        self.is_in_doubt = False
        # What this process has raised that may have harmed it.
        self.suspects: set[Cause] = set()
        # The suspects of the process before this one, until the first call here has ended.
        self.on_trial: set[Cause] = set()
        self.failed_calls = 0
        # The records that have been blamed since the last good call, and whether one of them got no new process.
        self.run = 0
        self.has_unproven = False
        self.last_failure = ""

    def note_success(self) -> None:
        """It need not be called unless there are suspects, here or on trial."""
        if self.on_trial and self.has_unproven:
            why = "an exception broke the process within a run of bad records, so good ones may have been taken for bad"
            raise Fatal("MapperFailed", f"{why}; keep such records from the library that fails\n{self.last_failure}")
        self.harmful |= self.on_trial
        self.on_trial.clear()
        self.run = 0
        self.has_unproven = False
        self.has_good_call = bool(self.suspects)
        for cause in self.suspects - self.harmful:
            if self.false_alarms[cause] >= FALSE_ALARMS_TO_CLEAR:
                self.suspects.remove(cause)
                self.harmless.add(cause)

    def note_failure(self, error: BaseException) -> None:
        self.failed_calls += 1
        self.false_alarms.update(dict.fromkeys(self.on_trial, int(self.has_good_call)))
        new_suspects = {Cause.of(error)} - self.harmless - self.suspects
        if self.on_trial or new_suspects:
            self.has_good_call = False
        self.on_trial.clear()
        self.suspects |= new_suspects

    def blames_record(self, error: BaseException, has_company: bool) -> bool:
        """Notes the failure of a call on one record. If the record is not blamed, the process must be replaced.

        With `has_company`, another call is under way, which may have broken the process and not yet raised.
        """
        cause = Cause.of(error)
        if self.is_in_doubt or (has_company and cause not in self.harmless):
            return self.doubt(error)
        if cause in self.harmless and self.run >= EXACT_RUN:
            # What did no harm before may have done some this time.
            self.harmless.remove(cause)
            self.suspects.add(cause)
            self.has_unproven = True
        if self.suspects:
            is_long_run = self.run >= EXACT_RUN and cause in self.false_alarms and not self.harmful
            if not is_long_run or self.run & (self.run - 1) == 0:
                return self.doubt(error)
            self.has_unproven = True
        self.note_failure(error)
        self.run += 1
        return True

    def doubt(self, error: BaseException) -> bool:
        self.failed_calls += 1
        self.last_failure = describe(error)
        self.is_in_doubt = True
        return False

    def begin_trial(self) -> None:
        self.is_in_doubt = False
        self.on_trial |= self.suspects
        self.suspects.clear()
