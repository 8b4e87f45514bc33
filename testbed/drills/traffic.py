"""Readers and writers that check every answer while a drill goes on."""

import itertools
import math
import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field

import numpy as np
from testbed.drills import oracle
from testbed.drills.cluster import running_cluster
from testbed.servers import wait_until

from lookalike.client.status import from_message
from lookalike.errors import LookalikeError, UnavailableError
from lookalike.records.junk import RULED_REASONS
from lookalike.v1 import catalog_pb2 as pb

_FIXED, _CHANGING = 200, 100  # products that are only asked about; products of each writer
_READERS = _WRITERS = 2
_COLOURS = "red", "green", "blue"


@dataclass
class Outcome:
    answered: Counter = field(default_factory=Counter)  # by kind of call
    failed: Counter = field(default_factory=Counter)  # with UNAVAILABLE; all else is a fault
    causes: set = field(default_factory=set)  # of those failures
    models: Counter = field(default_factory=Counter)  # that answered searches
    repeats: int = 0  # writes that were applied, but acknowledged only when sent again
    approximate: int = 0  # results of searches that were not exact
    missed: int = 0  # nearer products that those left out
    visible_after: list = field(default_factory=list)  # seconds from acknowledgement
    longest: dict = field(default_factory=dict)  # seconds, by what was waited for in a stall
    faults: list = field(default_factory=list)


class Traffic:
    def __init__(self, cluster, stack, seed):
        self.cluster, self.chance = cluster, random.Random(seed)
        self.search, self._embedding = (
            stack.enter_context(cluster.client(cluster.target(role)))
            for role in ("search", "embedding")
        )
        self.replicas = {
            service: stack.enter_context(cluster.client(service.target))
            for service in cluster.roles["search"]
        }
        self.ledger, self.outcome = oracle.Ledger(), Outcome()
        self.writing = threading.Event()  # set as each write is sent
        self._pictures, self._versions = oracle.Pictures(cluster.models), itertools.count()
        self._caught_up = dict.fromkeys(self.replicas, -math.inf)
        self._lock, self._stop = threading.Lock(), threading.Event()
        self._shop_size, self._stale_seconds = False, math.inf
        self._fixed = {f"fixed-{n}": self._state() for n in range(_FIXED)}
        self._familiar = [self._pictures.new() for _ in range(20)]  # these hit the cache
        self.search.overrule_junk(RULED_REASONS, keep=True)  # Blurs of colour look like swatches.
        self.stir()
        self._beacon()

    def stir(self):
        """Change enough products for every replica to rebuild its index and save a snapshot."""
        for _ in range(1000 // _FIXED + 1):
            states = {key: self._state(old.picture) for key, old in self._fixed.items()}
            writes = [self.ledger.begin(key, state) for key, state in states.items()]
            response = self.search.upsert(state.product(key) for key, state in states.items())
            for write, result in zip(writes, response.results, strict=True):
                assert not result.HasField("error"), result
                write.acknowledged = time.monotonic()

    @contextmanager
    def flowing(self, read_pause=0.02, write_pause=0.03, shop_size=False, stale_seconds=math.inf):
        """Yields the outcome, which is complete once the block ends and all has been audited."""
        self.outcome = Outcome()
        self._shop_size, self._stale_seconds = shop_size, stale_seconds
        jobs = [(self._read, read_pause)] * _READERS + [(self._beacon, 0.3)]
        jobs += [(lambda n=n: self._change(n), write_pause) for n in range(_WRITERS)]
        is_done = threading.Event()

        def repeat(job, pause):
            while not is_done.wait(self.chance.uniform(0, 2 * pause)):
                job()

        with ThreadPoolExecutor(len(jobs)) as threads, ExitStack() as stack:
            stack.callback(is_done.set)
            self._running = [threads.submit(repeat, *job) for job in jobs]
            try:
                self.advance()
                yield self.outcome
                self.advance()
            except BaseException:
                self._stop.set()  # or a writer would wait for ever on what the drill left broken
                raise
        for job in self._running:
            job.result()
        self._audit()

    def advance(self, calls=10):
        """Wait until writes and every kind of read have succeeded some more."""
        before = self.outcome.answered.copy()
        kinds = "write", "by id", "by photo", "embed"
        self.wait(lambda: all(self.outcome.answered[k] >= before[k] + calls for k in kinds))

    def wait(self, condition):
        def holds():
            for job in self._running:
                assert not job.done(), job.result()
            assert not self.outcome.faults, self.outcome.faults[:10]
            return condition()

        wait_until(holds)

    def ask(self, client, question, horizon):
        """Make one search and check it."""
        response = client.recommend(
            question.product_id,
            image=None if question.product_id else question.picture.data,
            where=f"colour={question.colour}" if question.colour else (),
            same_cluster=question.same_cluster,
            exact=question.exact,
            page_size=question.size,
        )
        faults, missed = oracle.judge(question, response, self.ledger.possible(horizon))
        with self._lock:
            self.outcome.faults += faults
            self.outcome.missed += missed
            self.outcome.approximate += 0 if question.exact else len(response.results)
            self.outcome.models[response.model_id] += 1

    def write_once(self, client, key):
        """A new state of a product that no other thread writes, with a picture that is held."""
        write = self.ledger.begin(key, state := self._state(self._fixed["fixed-2"].picture))
        (result,) = client.upsert([state.product(key)]).results
        assert not result.HasField("error"), result
        write.acknowledged = time.monotonic()

    def check_caught_up(self, service):
        """A replica that says it is ready has every write from before it started."""
        self._ask_for_everything(service, service.started_at)

    def _ask_for_everything(self, service, horizon):
        question = oracle.Question(self._fixed["fixed-0"].picture, "fixed-0", size=1000)
        with self.cluster.client(service.target) as client:
            self.ask(client, question, horizon)

    def _state(self, picture=None, colour=None):
        colour = colour or self.chance.choice(_COLOURS)
        return oracle.State(picture or self._new_picture(), colour, next(self._versions))

    def _new_picture(self):
        return self._pictures.new(self._shop_size)

    def _attempt(self, kind, call):
        """Whether the call was answered."""
        counter = None
        try:
            call()
            counter = self.outcome.answered
        except UnavailableError as error:
            counter = self.outcome.failed
            self.outcome.causes.add(f"{kind}: {error}: {error.__cause__}")
        except LookalikeError as error:
            self.outcome.faults.append(f"{kind}: {type(error).__name__}: {error}")
        if counter is not None:
            with self._lock:
                counter[kind] += 1
        return counter is self.outcome.answered

    def _read(self):
        chance = self.chance
        horizon = min(max(at, service.started_at) for service, at in self._caught_up.items())
        horizon = max(horizon, time.monotonic() - self._stale_seconds)
        rules = chance.choice([None, None, *_COLOURS]), chance.random() < 0.3, chance.random() < 0.5
        kind = chance.choice(["by id", "by id", "by photo", "embed"])
        if kind == "by id":
            key = f"fixed-{chance.randrange(_FIXED)}"
            question = oracle.Question(self._fixed[key].picture, key, *rules)
        else:
            is_new = chance.random() < 0.5
            picture = self._new_picture() if is_new else chance.choice(self._familiar)
            question = oracle.Question(picture, None, *rules)
        if kind == "embed":
            self._attempt(kind, lambda: self._embed(question.picture))
        else:
            self._attempt(kind, lambda: self.ask(self.search, question, horizon))

    def _embed(self, picture):
        response = self._embedding.embed([picture.data])
        expected, (result,) = picture.vectors[response.model_id], response.results
        if not result.vector or np.abs(expected - result.vector).sum() > oracle.TOLERANCE:
            self.outcome.faults.append(f"a vector is not model {response.model_id}'s: {result}")

    def _change(self, writer):
        key, luck = f"writer{writer}-{self.chance.randrange(_CHANGING)}", self.chance.random()
        state = self.ledger.latest(key)
        # Read first, or the new write could hide the loss of the last one.
        if self._attempt("get", lambda: self._check_stored(key, state)):
            if state and luck < 0.2:
                self._write(key, None)
            else:
                self._write(key, self._state(state.picture if state and luck < 0.4 else None))

    def _check_stored(self, key, state):
        stored = next(iter(self.search.batch_get([key]).products), None)
        self._check_product(key, stored, state)

    def _check_product(self, key, stored, state):
        if faults := oracle.faults_of_product(key, stored, state):
            self.outcome.faults += faults
        elif state and self.search.image(state.picture.hash).data != state.picture.data:
            self.outcome.faults.append(f"the image of {key} is damaged")

    def _write(self, key, state):
        """Sent until it is acknowledged, as a shop would."""

        def send():
            wait = self.chance.random() < 0.5
            self.writing.set()
            if state is None:
                is_repeat = not self.search.delete([key], wait=wait).deleted_ids
            else:
                (result,) = self.search.upsert([state.product(key)], wait=wait).results
                if result.HasField("error"):
                    raise from_message(result.error)
                is_repeat = result.outcome == pb.UPSERT_OUTCOME_UNCHANGED
            self.outcome.repeats += is_repeat

        write = self.ledger.begin(key, state)
        while not self._attempt("write", send):
            if self._stop.wait(0.05):
                return write
        write.acknowledged = time.monotonic()
        return write

    def _beacon(self):
        """Replicas follow in order, so one that shows this write must show all before it."""
        state = self._state(self._fixed["fixed-1"].picture, "beacon")
        write, waiting = self._write("beacon", state), dict(self.replicas)

        def is_everywhere():
            for service, client in list(waiting.items()):
                try:
                    if client.recommend("fixed-0", where=f"version={state.version}").results:
                        self._caught_up[service] = write.sent
                        del waiting[service]
                except LookalikeError:  # it is down, or has yet to load the first products
                    pass
            return not waiting or self._stop.is_set()

        wait_until(is_everywhere)
        self.outcome.visible_after.append(time.monotonic() - write.acknowledged)

    def _audit(self):
        """With no write in flight, the store and every replica must match the ledger exactly."""
        self._beacon()
        now = time.monotonic()
        stored = {product.id: product for product in self.search.products()}
        for key in {*stored, *self.ledger.possible(now)}:
            self._check_product(key, stored.get(key), self.ledger.latest(key))
        for service in self.replicas:
            self._ask_for_everything(service, now)
        self.outcome.faults += self.cluster.log_faults()


@contextmanager
def under_traffic(folder, seed=0, **options):
    with running_cluster(folder, **options) as cluster, ExitStack() as stack:
        yield Traffic(cluster, stack, seed)
