"""Writes customers.csv: made-up rows, drawn from four segments."""

import csv
from pathlib import Path

import numpy as np

SEGMENTS = {(26, 31_000, 72): 70, (38, 92_000, 80): 45, (52, 88_000, 22): 55, (61, 38_000, 30): 30}

rng = np.random.default_rng(0)
rows = np.vstack([rng.normal(mean, (4, 7_000, 6), (size, 3)) for mean, size in SEGMENTS.items()])
with Path(__file__).with_name("customers.csv").open("w", newline="") as file:
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(["customer_id", "region", "age", "income", "spend"])
    for number, row in enumerate(rng.permutation(rows).round().astype(int), 1):
        writer.writerow([number, rng.choice(["north", "east", "south", "west"]), *row])
