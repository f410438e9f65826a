"""Writes a made-up shop's log for the tutorial: clicks.csv has January, and later.csv has the days that follow."""

import csv
from datetime import datetime, timedelta

import numpy as np

AISLES = {
    "Tent": "Stove Lantern Mat Pegs Flask Compass Tarp",
    "Guitar": "Strings Capo Tuner Strap Amp Picks Cable",
    "Camera": "Lens Tripod Filter Battery Flash Card Hood",
    "Bike": "Helmet Pump Lock Bell Saddle Chain Lights",
    "Wok": "Ladle Steamer Cleaver Chopsticks Apron Sieve Board",
    "Easel": "Canvas Brushes Palette Oils Varnish Charcoal Smock",
}
SHELVES = [
    [f"{item}-{model}" for item in [first, *rest.split()] for model in "ABCDE"] for first, rest in AISLES.items()
]
rng = np.random.default_rng(0)


def visit(start):
    """A visitor keeps to one aisle and mostly to one make, but now and then looks at anything."""
    shelf, make, time = SHELVES[rng.integers(6)], rng.integers(5), start
    for _ in range(2 + rng.poisson(4)):
        time += timedelta(seconds=int(rng.integers(5, 400)))
        place = 5 * int(8 * rng.random() ** 2) + (make if rng.random() < 0.8 else rng.integers(5))
        yield (shelf if rng.random() < 0.9 else SHELVES[rng.integers(6)])[place], time


def write(name, first_day, days, visits):
    starts = (first_day + timedelta(minutes=int(minute)) for minute in rng.integers(days * 1440, size=visits))
    users = (f"u{number}" for number in rng.integers(3000, size=visits))
    rows = [
        [time.isoformat(), user, item] for user, start in zip(users, starts, strict=True) for item, time in visit(start)
    ]
    with open(name, "w", newline="") as file:
        csv.writer(file).writerows([["time", "user", "product"], *rng.permutation(rows)])
    print(f"Wrote {len(rows):,} clicks to {name}.")


write("clicks.csv", datetime(2025, 1, 1), 31, 12_000)
write("later.csv", datetime(2025, 2, 2), 5, 2_000)
