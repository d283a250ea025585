"""Writes the synthetic tables of docs/guides.md, each from a known equation."""

from pathlib import Path

import numpy as np

random = np.random.default_rng(11)


def write(name, **columns):
    rows = zip(*columns.values(), strict=True)
    lines = [",".join(columns), *(",".join(map(str, row)) for row in rows)]
    Path(__file__).with_name(name).write_text("\n".join(lines) + "\n")


# Sales grow by 0.6% a month, and peak in December.
months = np.arange("2018-01", "2025-07", dtype="datetime64[M]")
time = np.arange(84)
season = 0.1 * np.cos(2 * np.pi * (time + 1) / 12) + 0.2 * (time % 12 == 11)
sales = 900 * np.exp(0.006 * time + season + random.normal(0, 0.03, 84))
write("sales.csv", month=months[:84], sales=sales.astype(int))
write("next_months.csv", month=months[84:])

# New customers on a monthly plan who call often are the likeliest to leave.
for name in ("customers.csv", "later_customers.csv"):
    tenure, calls = random.integers(1, 60, 600), random.poisson(1.5, 600)
    plan = random.choice(["monthly", "yearly"], 600)
    odds = -1.8 - 0.04 * tenure + 0.7 * calls - 1.2 * (plan == "yearly")
    left = np.where(odds > random.logistic(size=600), "yes", "no")
    write(name, tenure=tenure, calls=calls, plan=plan, left=left)

# A year of school adds 6% to the wage. Ability, which is not recorded, raises both.
ability, near = random.normal(size=800), random.integers(0, 2, 800)
school = np.round(12 + 1.5 * near + ability + random.normal(size=800)).astype(int)
experience = random.integers(0, 30, 800)
logs = 2 + 0.06 * school + 0.015 * experience + 0.2 * ability + random.normal(0, 0.2, 800)
write("wages.csv", school=school, experience=experience, near=near, wage=np.exp(logs).round(2))

# Young drivers claim 1.8 times as often for each year of cover, and those in town 1.3 times.
driver, area = random.choice(["older", "young"], 300), random.choice(["rural", "town"], 300)
years = random.uniform(2, 40, 300).round(1)
rate = 0.08 * 1.8 ** (driver == "young") * 1.3 ** (area == "town")
write("claims.csv", driver=driver, area=area, years=years, claims=random.poisson(rate * years))

# Each product has its own price elasticity, which is -1.5 on average. The last is too new to fit.
product = np.append(np.repeat(np.arange(200), 26), 200)
elasticity, usual = random.normal(-1.5, 0.5, 201), random.uniform(2, 20, 201)
price = (usual[product] * random.uniform(0.7, 1.2, len(product))).round(2)
demand = 200 * (price / usual[product]) ** elasticity[product]
write(
    "products.csv",
    product=[f"P{each + 1:03}" for each in product],
    price=price,
    units=(demand * random.lognormal(0, 0.12, len(product))).round().astype(int),
)

# The stock's beta rises from 0.8 to 1.4 during the second of three years.
days = np.busday_offset("2022-01-03", np.arange(780))
market = random.normal(0.03, 1, 780)
stock = np.interp(np.arange(780), [260, 520], [0.8, 1.4]) * market + random.normal(0, 0.9, 780)
write("returns.csv", day=days, market=market.round(3), stock=stock.round(3))

# Each subject is tested on five days. Sleep loss slows them by 8 ms a day, each at their own rate.
subject, day = np.repeat(np.arange(24), 5), np.tile(np.arange(5), 24)
group = np.array(["rested", "deprived"])[subject % 2]
own = random.multivariate_normal([250, 1], [[400, 15], [15, 9]], 24)[subject]
reaction = own[:, 0] + (own[:, 1] + 8 * (group == "deprived")) * day + random.normal(0, 9, 120)
write(
    "reactions.csv",
    subject=[f"S{each + 1:02}" for each in subject],
    group=group,
    day=day,
    reaction=reaction.round().astype(int),
)

# Nitrogen raises the yield of the dwarf variety more than that of the tall.
variety, nitrogen = random.choice(["dwarf", "tall"], 54), np.tile([0, 60, 120], 18)
crop = 4 + np.sqrt(nitrogen) * np.where(variety == "dwarf", 0.2, 0.08) + random.normal(0, 0.45, 54)
write("plots.csv", variety=variety, nitrogen=nitrogen, crop=crop.round(2))

# Smoking multiplies the odds of being a case by 1.8 or 3.5, and ten years of age by 1.5.
smoking = random.choice(["never", "former", "current"], 6000, p=[0.5, 0.25, 0.25])
age, solvents = random.integers(35, 80, 6000), random.binomial(1, 0.2, 6000)
odds = -3.3 + 0.04 * (age - 55) + 0.5 * solvents
odds += np.log(1.8) * (smoking == "former") + np.log(3.5) * (smoking == "current")
case = 1 * (odds > random.logistic(size=6000))
kept = [*np.flatnonzero(case)[:200], *np.flatnonzero(1 - case)[:400]]
write("cases.csv", case=case[kept], smoking=smoking[kept], age=age[kept], solvents=solvents[kept])

# Regions adopt a policy in three waves. It adds 1 to jobs at once, and 1 more in each later year.
region, year = np.repeat(np.arange(48), 10), np.tile(np.arange(2014, 2024), 48)
since = year - np.array([2017, 2019, 2021, 9999])[region % 4]
jobs = random.normal(60, 5, 48)[region] + 0.3 * (year - 2014) + np.maximum(since + 1, 0)
write(
    "rollout.csv",
    region=[f"R{each + 1:02}" for each in region],
    year=year,
    policy=1 * (since >= 0),
    jobs=(jobs + random.normal(size=480)).round(1),
)
