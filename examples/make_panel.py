"""Writes panel.csv: synthetic sales of 60 stores, of which 30 begin a promotion in month 7."""

from pathlib import Path

import numpy as np

random = np.random.default_rng(3)
lines = ["store,month,since,promoted,sales"]
for store in range(60):
    usual = random.normal(100, 15)
    for month in range(1, 13):
        since = month - 7 if store < 30 else -1  # the other stores stay at the reference
        lift = 4 + 0.6 * since if since >= 0 else 0
        sales = usual + 5 * np.sin(month / 2) + lift + random.normal(0, 4)
        lines.append(f"S{store + 1:02},{month},{since},{int(since >= 0)},{sales:.1f}")
Path(__file__).with_name("panel.csv").write_text("\n".join(lines) + "\n")
