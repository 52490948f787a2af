# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Cuts against a model that shares nothing with the driver or the program, and lists states."""

import itertools
from collections import defaultdict
from contextlib import ExitStack, closing
from random import Random

from kselftest import machine
from powercut.case import PERSISTED, WILL_STORE, WatchedCase, tell_driver
from rig.qp import GLOBAL, PERSISTENT, WHOLE_REGION, Qp, join

LINE, WORD = 64, 8
OWNER = "owner"
# It crosses a page, and a WRITE over it takes several packets.
START, SIZE = 4096 - 1280, 2560


class Model:
    def __init__(self, contents):
        self.initial = contents
        # For each line, its updates: who made it, its bytes by word, and its safe words.
        self.lines = defaultdict(list)

    def update(self, author, offset, data):
        by_line = defaultdict(lambda: defaultdict(dict))
        for at, value in enumerate(data, offset):
            by_line[at // LINE][at // WORD][at] = value
        for line, words in by_line.items():
            self.lines[line].append((author, words, set()))

    def persist(self, who, offset, length):
        for author, words, safe in itertools.chain(*self.lines.values()):
            if who == author or OWNER in (who, author):
                safe |= {word for word, values in words.items()
                         if any(offset <= at < offset + length for at in values)}

    def states(self, line):
        """All that a cut may leave there, from the one that loses most."""
        updates, found = self.lines[line], []
        state = dict(enumerate(self.initial[line * LINE:][:LINE], line * LINE))
        for index, (_, words, safe) in enumerate(updates):
            if not any(later_safe for _, _, later_safe in updates[index + 1:]):
                for count in range(len(words) + 1):
                    for kept in itertools.combinations(words, count):
                        if safe <= set(kept):
                            torn = state.copy()
                            for word in kept:
                                torn.update(words[word])
                            found.append(bytes(torn.values()))
            for values in words.values():
                state.update(values)
        return found or [bytes(state.values())]


class Cuts(WatchedCase):
    def setUp(self):
        super().setUp()
        # The same memory, at two addresses.
        self.regions = self.durable(), self.region_over(self.dax.chunk())

    def connect(self, stack):
        ends = [stack.enter_context(closing(Qp(device, 256)))
                for device in (self.initiator, self.target)]
        join(*ends)
        return ends

    def step(self, random, model, pairs):
        who = random.randrange(len(pairs))
        (requester, responder), region = pairs[who], random.choice(self.regions)
        # Most of it falls on a few lines.
        length = random.choice([1, 8, 13, 24, 70, 200, 200, 2100])
        offset = (random.randrange(SIZE - length) if length > 200 else
                  random.randrange(SIZE // 2 - 200, SIZE // 2 + 100))
        data, word = random.randbytes(length), offset - offset % WORD
        span, word_span = region.span(START + offset, length), region.span(START + word, WORD)
        value = random.randbytes(WORD)
        match random.choice(["write"] * 4 + ["flush"] * 3 + ["send", "read response", "add", "word",
                                                             "store", "persist", "global", "read"]):
            case "write":
                requester.write(self.source.store(0, data), span)
                model.update(who, offset, data)
            case "send":
                responder.receive(span)
                requester.send(self.source.store(0, data))
                self.assert_succeed(responder)
                model.update(who, offset, data)
            case "read response":
                responder.read(span, self.source.store(0, data))
                self.assert_succeed(responder)
                return model.update(who, offset, data)
            case "add":
                requester.fetch_add(self.source.span(0, WORD), word_span, random.getrandbits(63))
                self.assert_succeed(requester)
                return model.update(who, word, region.load(START + word, WORD))
            case "word":
                requester.atomic_write(word_span, value)
                model.update(who, word, value)
            case "store":
                tell_driver(WILL_STORE, word_span, value)
                region.store(START + word, value)
                return model.update(OWNER, word, value)
            case "persist":
                tell_driver(PERSISTED, span)
                return model.persist(OWNER, offset, length)
            case "flush" if length == 1:
                requester.flush(region.span(0, 0), PERSISTENT, WHOLE_REGION)
                model.persist(who, 0, SIZE)
            case "flush":
                requester.flush(span, random.choice([PERSISTENT, PERSISTENT | GLOBAL]))
                model.persist(who, offset, length)
            case "global":
                requester.flush(span, GLOBAL)
            case "read":
                requester.read(self.source.span(0, length), span)
        self.assert_succeed(requester)

    def history_and_cut(self, history, seed):
        random = Random(history)
        model = Model(random.randbytes(SIZE))
        self.regions[0].store(START, model.initial)
        with ExitStack() as stack:
            pairs = [self.connect(stack) for _ in range(2)]
            for _ in range(random.randint(2, 24)):
                self.step(random, model, pairs)
            self.cut(seed)
        return model, self.regions[0].load(START, SIZE)

    def test_nothing_safe_is_lost_and_every_line_is_in_an_allowed_state(self):
        for history in range(300 if machine.is_slow() else 40):
            seed = history if history % 2 else None
            model, left = self.history_and_cut(history, seed)
            for line in range(SIZE // LINE):
                allowed = model.states(line)
                self.assertTrue(left[line * LINE:][:LINE] in allowed[:1 if seed is None else None],
                                f"history {history}, seed {seed}, line {line}")

    def test_the_same_seed_and_traffic_give_the_same_state(self):
        states = [self.history_and_cut(5, seed)[1] for seed in (7, 7, 8)]
        self.assertEqual(states[0], states[1])
        self.assertNotEqual(states[0], states[2])

    def test_every_allowed_state_of_a_small_history_occurs(self):
        """Over two lines. Each cut meets many copies of it."""
        copies, region, size = 64, self.regions[0], 2 * LINE
        writes = (40, b"a" * 40), (52, b"b" * 8)
        model = Model(bytes(size))
        for offset, data in writes:
            model.update(0, offset, data)
        model.persist(0, 64, 1)
        model.update(0, 120, b"c")
        allowed = {first + second for first in model.states(0) for second in model.states(1)}
        self.assertEqual(len(allowed), 11 * 3)
        seen = set()
        for seed in range(400):
            region.store(0, bytes(copies * size))
            with ExitStack() as stack:
                requester, _ = self.connect(stack)
                sources = [self.source.store(index * size, data)
                           for index, data in enumerate([*dict(writes).values(), b"c"])]
                with requester.batch():
                    for base in range(0, copies * size, size):
                        for source, (offset, _) in zip(sources, writes):
                            requester.write(source, region.span(base + offset, source.length))
                        requester.flush(region.span(base + 64, 1), PERSISTENT)
                        requester.write(sources[-1], region.span(base + 120, 1))
                self.assert_succeed(requester, 4 * copies)
                self.cut(seed)
            seen |= {region.load(base, size) for base in range(0, copies * size, size)}
            if seen >= allowed:
                break
        self.assertEqual(seen, allowed)
