"""Killing, freezing, retiring and adding workers at random, while a job runs."""

import os
import threading
from contextlib import contextmanager
from functools import partial

SEEDS = range(int(os.environ.get("CHAOS_SEEDS", "1")))
EVENTS_PER_JOB = 3


@contextmanager
def chaos(nodes, workers, generator):
    """Yields the list of events so far. A worker that goes is replaced when it was the last."""
    done, events = threading.Event(), []

    def disturb():
        while len(events) < EVENTS_PER_JOB and not done.wait(generator.uniform(0.05, 0.8)):
            events.append(event := generator.choice(["kill", "freeze", "retire", "add"]))
            if event != "add":
                victim = workers.pop(generator.randrange(len(workers)))
                {"kill": victim.kill, "freeze": victim.freeze, "retire": partial(nodes.retire, victim)}[event]()
                if event == "freeze":  # It may wake before or after it is given up.
                    threading.Timer(generator.uniform(0.5, 6), victim.thaw).start()
            if event == "add" or not workers:
                workers.append(nodes.add_worker())

    (thread := threading.Thread(target=disturb)).start()
    try:
        yield events
    finally:
        done.set()
        thread.join()
