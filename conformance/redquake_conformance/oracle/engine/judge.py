"""Compares each reply with the model's, and finds the command to blame."""

import re
from collections import defaultdict
from collections.abc import Iterator

from redquake_conformance.execute.clients import is_message
from redquake_conformance.oracle.compare import UNEXPECTED_ERROR, WRONG_VALUE, Mismatch, compare
from redquake_conformance.oracle.difference import Difference, NotJudged
from redquake_conformance.oracle.engine.cluster_model import ClusterModel
from redquake_conformance.oracle.engine.model import Model, Prediction
from redquake_conformance.oracle.engine.two_faults import (
    could_fail_so,
    is_misplaced_and_faulty,
    is_spared_by_a_missing_key,
)
from redquake_conformance.replies import plain
from redquake_conformance.story.fixtures import FIXTURES
from redquake_conformance.story.prefixing import under_prefix
from redquake_conformance.story.steps import (
    REPLICA,
    Step,
    Words,
    about,
    keys_of,
    may_write,
    name_of,
)
from redquake_conformance.tally import Tally
from redquake_conformance.target.safety import called_command
from redquake_conformance.target.server_state import USERS
from redquake_conformance.target.target import Target
from redquake_reference.engine import Flag, Wait, find_command
from redquake_reference.redirects import REDIRECT_CODES, ROUTING_CODES
from redquake_reference.wire import NULL_ARRAY, Error, Reply, Status, Unordered

# These tell of the server's situation, and not of the command.
_EXCUSES = frozenset(
    {
        *("LOADING", "BUSY", "READONLY", "MISCONF", "NOREPLICAS", "MASTERDOWN"),
        *("NOAUTH", "CLUSTERDOWN"),
    }
)
# SORT and scripts say so without the code.
NOT_PERMITTED = re.compile(r"ACL permissions|ACL failure|user executing the script can't")
MISSED_BY_WATCH = Mismatch("state", "is missed by WATCH")
BREAKS_WATCH = Mismatch("value", "aborts a transaction although it changed no watched key")
_EXPIRY_MISSED = Mismatch("state", "misses that a key expired")
_NOT_REPLICATED = Mismatch("state", "leaves the replica unlike its primary")
_FAILS_TOO_SOON = Mismatch("error", "fails when it is queued, and not at EXEC")
_MAX_WORDING_NOTES = 200


class Judge:
    def __init__(self, model: Model, tally: Tally, prefix: bytes, target: Target) -> None:
        self._is_lenient = target.identity.is_lenient
        self._excuses = _EXCUSES if target.cluster else _EXCUSES.union(REDIRECT_CODES)
        self._memory = target.memory
        self._profile = target.profile
        self._model = model
        self._tally = tally
        self._prefix = prefix
        self.queued: defaultdict[int, list[Words]] = defaultdict(list)
        self._watch_breakers: dict[int, Words] = {}
        self._last_write: Words | None = None

    def judge(self, step: Step, prediction: Prediction, actual: Reply) -> Iterator[Difference]:
        """Call it for every step that has a reply, straight after the prediction."""
        expected = prediction.reply
        assert not isinstance(expected, Wait)
        if prediction.lost_track:  # so not even the rest of its transaction can be judged
            raise NotJudged
        ran = self._follow_transactions(step, expected)
        if ran is not None and not isinstance(expected, Error):
            yield from self._judge_exec(step, ran, prediction, actual)
        elif None not in prediction.free_parts:
            yield from self._judge_reply(step.client, step.command, expected, actual)

    def _follow_transactions(self, step: Step, expected: Reply) -> list[Words] | None:
        """The commands that this step ran, if it is the EXEC of a transaction."""
        if _is_queued(expected):
            self.queued[step.client].append(step.command)
            return None
        ran = None
        if self._model.client(step.client).transaction is None:
            queued = self.queued.pop(step.client, [])
            ran = queued if name_of(step.command) == "EXEC" else None
        write = step.command if may_write(step.command) else None
        if ran and isinstance(expected, list):
            write = next(filter(may_write, reversed(ran)), None)
        self._last_write = write or self._last_write
        for number, client in self._model.clients.items():
            if client.watch_broken and write is not None:
                self._watch_breakers.setdefault(number, write)
            elif self._watch_breakers and not client.watched and ran is None:
                self._watch_breakers.pop(number, None)
        return ran

    def _judge_exec(
        self, step: Step, ran: list[Words], prediction: Prediction, actual: Reply
    ) -> Iterator[Difference]:
        expected, client = prediction.reply, step.client
        assert not isinstance(expected, Wait)
        breaker = self._watch_breakers.pop(client, None)
        if expected is NULL_ARRAY and isinstance(actual, list) and len(actual) == len(ran):
            mismatch = _EXPIRY_MISSED if breaker is None else MISSED_BY_WATCH
            yield Difference(
                mismatch, breaker or (b"WATCH",), expected, actual, client, guessed=True
            )
        elif expected is not NULL_ARRAY and plain(actual) is None and self._last_write:
            yield Difference(BREAKS_WATCH, self._last_write, expected, actual, client, guessed=True)
        elif type(actual) is list and isinstance(expected, list) and len(actual) == len(expected):
            self._count(step.command, actual)
            for index, command in enumerate(ran):
                if index not in prediction.free_parts:
                    parts = expected[index], actual[index]
                    for found in self._judge_reply(client, command, *parts, within_exec=True):
                        found.expected, found.actual = expected, actual
                        yield found
        else:
            yield from self._judge_reply(client, step.command, expected, actual)

    def _judge_reply(
        self, client: int, command: Words, expected: Reply, actual: Reply, within_exec: bool = False
    ) -> Iterator[Difference]:
        if not _is_queued(expected):
            self._count(command, actual)
        self._tally.replica_reads += client == REPLICA
        if isinstance(expected, Error):
            self._count_redirect(expected)
        mismatch = self.compare(client, expected, actual)
        if isinstance(expected, Error) and isinstance(actual, Error):
            if mismatch is None:
                return self._note_wording(command, expected, actual)
            if self._has_two_faults(client, command, expected, actual, within_exec):
                return None
        if mismatch == UNEXPECTED_ERROR and self._may_check_sooner(client, command):
            raise NotJudged
        if mismatch == UNEXPECTED_ERROR and _is_queued(expected) and self._is_malformed(command):
            mismatch = _FAILS_TOO_SOON
        if mismatch is not None and client == REPLICA and self._last_write is not None:
            yield Difference(
                _NOT_REPLICATED, self._last_write, expected, actual, client, guessed=True
            )
        elif mismatch is not None:
            entry = find_command(called_command(command) or command)
            harmless = (
                mismatch.severity == "type"
                or (isinstance(expected, Error) and isinstance(actual, Error))
                or (entry is not None and Flag.READ in entry.flags)
            )
            in_multi = self._model.client(client).transaction is not None
            # After a refusal that only one of the two made, their ACL logs differ.
            is_logged = any(map(_is_denial, (expected, actual)))
            ends_run = not harmless or is_logged or (in_multi and mismatch.severity != "type")
            # A node routes all commands alike, so any other could show the same mistake.
            routes = any(map(_is_about_routing, (expected, actual)))
            yield Difference(mismatch, command, expected, actual, client, ends_run, guessed=routes)

    def compare(self, client: int, expected: Reply, actual: Reply) -> Mismatch | None:
        mismatch = compare(expected, actual, self._model.client(client).protocol)
        if mismatch is not None:
            self._memory.raise_if_oom(actual)
        if (
            mismatch is not None
            and isinstance(actual, Error)
            and (excuse := self._excuse(client, actual))
        ):
            self._tally.set_aside[excuse] += 1
            raise NotJudged
        return mismatch

    def _excuse(self, client: int, error: Error) -> str | None:
        if _is_denial(error):
            # The model has the rules of the users that we make, and not those of the URL's.
            return None if self._model.client(client).user_name in USERS else "NOPERM"
        return error.code if error.code in self._excuses else None

    def _has_two_faults(
        self, client: int, command: Words, expected: Error, actual: Error, within_exec: bool
    ) -> bool:
        if actual.message == f"ERR {expected.message}":
            return False
        if (expected.code, actual.code, name_of(command)) == ("NOPERM", "ERR", "WATCH"):
            return self._model.client(client).transaction is not None
        if within_exec and (_is_denial(expected) or _is_denial(actual)):
            raise NotJudged  # only one side has put it in its ACL log
        if within_exec:  # the keys may have changed since; the command is also sent on its own
            return True
        if isinstance(self._model, ClusterModel) and any(
            map(_is_about_routing, (expected, actual))
        ):
            sent = under_prefix(command, self._prefix)
            return is_misplaced_and_faulty(sent, expected, actual, self._model, client)
        sent = under_prefix(called_command(command) or command, self._prefix)
        database = self._model.client(client).database.number
        return could_fail_so(sent, expected, actual, self._model, database)

    def _may_check_sooner(self, client: int, command: Words) -> bool:
        """With each version, more commands check their arguments before they look for the key."""
        sent = under_prefix(called_command(command) or command, self._prefix)
        database = self._model.client(client).database.number
        return self._is_lenient and is_spared_by_a_missing_key(sent, self._model, database)

    def _is_malformed(self, command: Words) -> bool:
        """Whether it fails on keys of its own type, too."""
        entry, model = find_command(command), Model(0, self._profile)
        for key in keys_of(command):
            for line in FIXTURES.get(entry.group if entry else "", ()):
                model.predict(0, about(key, line), 0)
        reply = model.predict(0, command, 0).reply
        return isinstance(reply, Error) and reply.code == "ERR"

    def _count(self, command: Words, actual: Reply) -> None:
        name = name_of(command)
        self._tally.sent[name] += 1
        if unsent := self._tally.unsent_options.get(name):
            unsent.difference_update(map(bytes.upper, command[1:]))
        if not isinstance(actual, Error):
            self._tally.succeeded[name] += 1

    def _count_redirect(self, expected: Reply) -> None:
        is_cluster = isinstance(self._model, ClusterModel)
        if is_cluster and isinstance(expected, Error) and expected.code in ROUTING_CODES:
            self._tally.redirects[expected.code] += 1

    def _note_wording(self, command: Words, expected: Error, actual: Error) -> None:
        notes = self._tally.wording
        if expected != actual and len(notes) < _MAX_WORDING_NOTES:
            wanted, given = (
                error.message.replace(self._prefix.decode(), "")[:200]
                for error in (expected, actual)
            )
            gist = " ".join(wanted.partition("'")[0].split()[:6])
            notes.setdefault(gist, f'{name_of(command)}: "{given}" for "{wanted}"')

    def judge_deliveries(
        self, client: int, culprit: Words, expected: list[Reply], actual: list[Reply]
    ) -> Iterator[Difference]:
        """Messages, or the reply that ends a wait. One channel's messages keep their order."""
        if len(expected) != len(actual):
            detail = "is delivered wrongly" if is_message(actual[0]) else "wakes when it should not"
            yield Difference(
                Mismatch("value", detail),
                culprit,
                expected or "no reply yet",
                actual[0] if len(actual) == 1 else actual,
                client,
            )
            return
        self._count_redirect(expected[0])
        mismatch = self.compare(client, Unordered(expected), _in_channel_order(actual))
        if mismatch is None and _payloads(expected) != _payloads(actual):
            mismatch = WRONG_VALUE
        if mismatch is not None:
            wanted, given = (expected[0], actual[0]) if len(expected) == 1 else (expected, actual)
            yield Difference(mismatch, culprit, wanted, given, client, mismatch.severity != "type")


def _is_about_routing(reply: Reply) -> bool:
    return isinstance(reply, Error) and reply.code in ROUTING_CODES


def _is_denial(reply: Reply) -> bool:
    return isinstance(reply, Error) and (
        reply.code == "NOPERM" or bool(NOT_PERMITTED.search(reply.message))
    )


def _is_queued(reply: Reply) -> bool:
    return type(reply) is Status and reply == b"QUEUED"


def _in_channel_order(deliveries: list[Reply]) -> list[Reply]:
    """When a slot leaves, its channels are closed in any order. The model's is by name."""
    closings = [each for each in deliveries if isinstance(each, list) and _is_closing(each)]
    if len(closings) < len(deliveries):
        return deliveries
    channels = sorted(channel for _, channel, _ in closings)
    pairs = zip(closings, channels, strict=True)
    return [type(each)([each[0], channel, each[2]]) for each, channel in pairs]


def _is_closing(delivery: list[Reply]) -> bool:
    return len(delivery) == 3 and delivery[0] == b"sunsubscribe" and type(delivery[1]) is bytes


def _payloads(deliveries: list[Reply]) -> list[object]:
    return [plain(each)[-1] for each in deliveries if is_message(each)]
