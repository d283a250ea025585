"""Writes houses.csv and later_houses.csv: synthetic houses, from a known equation."""

import csv
from pathlib import Path

import numpy as np

PREMIUM = {"Centre": 60_000, "Hills": 25_000, "Riverside": 0}

random = np.random.default_rng(7)
for name, rows in (("houses.csv", range(200)), ("later_houses.csv", range(200, 240))):
    with Path(__file__).with_name(name).open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["area", "bedrooms", "age", "district", "price"])
        for row in rows:
            area = int(random.uniform(45, 220))
            bedrooms = int(np.clip(round(area / 40 + random.normal(0, 0.8)), 1, 6))
            age, district = int(random.integers(0, 80)), str(random.choice(list(PREMIUM)))
            price = 40_000 + 2_100 * area + 6_000 * bedrooms - 700 * age + PREMIUM[district]
            price = int(round(price + random.normal(0, 22_000), -2))
            writer.writerow([area, bedrooms, "" if row % 70 == 30 else age, district, price])
