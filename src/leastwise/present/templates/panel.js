"use strict";
// The what-if panel. leastwise adds a call of `start`, with the model's data and functions.

// What the model's functions call. NaN stands for a value that is unknown.

const { abs, asinh, exp, log2, log10, sqrt, pow, log: ln, max: greatest } = Math;
const known = (value) => value === value;
const finite = (value) => (Number.isFinite(value) ? value : NaN);
const COALESCE = (value, otherwise) => (known(value) ? value : otherwise);
const truth = (a, b, test) => (known(a) && known(b) ? Number(test(a, b)) : NaN);
const label = (value) => (known(value) ? String(value) : "");

function first(pairs, otherwise) {
  for (let at = 0; at < pairs.length; at += 2) if (pairs[at]) return pairs[at + 1];
  return otherwise;
}

function pick(key, pairs) {
  for (let at = 0; at < pairs.length; at += 2) if (pairs[at] === key) return pairs[at + 1];
  return NaN;
}

const DAY = 86400e3;

function dateParts(days) {
  const date = new Date(Math.floor(days * 86400 + 1e-3) * 1000);
  return {
    year: date.getUTCFullYear(),
    month: date.getUTCMonth() + 1,
    quarter: Math.floor(date.getUTCMonth() / 3) + 1,
    weekday: ((date.getUTCDay() + 6) % 7) + 1,
    hour: date.getUTCHours(),
  };
}

// Days on a zone's clock, in UTC. The zone is a place's name, or a fixed offset in days.
function inUtc(days, zone) {
  if (typeof zone !== "string" || !known(days)) return days - (zone || 0);
  const format = new Intl.DateTimeFormat("en-US", { timeZone: zone, timeZoneName: "longOffset" });
  const offset = (utc) => {
    const [, sign, hours, minutes] = /GMT(?:(.)(\d\d):(\d\d))?/.exec(format.format(utc * DAY));
    return sign ? ((sign === "+" ? 1 : -1) * (60 * hours + Number(minutes))) / 1440 : 0;
  };
  return days - offset(days - offset(days));
}

// The range of a case. Each rule gives its two ends, before any transform of the target is undone.

const sum = (values) => values.reduce((total, each) => total + each, 0);

// The line through some points at x, which stays level past their ends.
function joined(x, knots, heights) {
  const after = knots.findIndex((knot) => knot > x);
  if (after <= 0) return heights[after ? knots.length - 1 : 0];
  const share = (x - knots[after - 1]) / (knots[after] - knots[after - 1]);
  return heights[after - 1] + share * (heights[after] - heights[after - 1]);
}

// The length of v' L, for the lower triangle L that `root` lists row by row.
function length(root, v) {
  const product = v.map(() => 0);
  let at = 0;
  v.forEach((value, row) => {
    for (let column = 0; column <= row; column++) product[column] += value * root[at++];
  });
  return sqrt(sum(product.map((each) => each * each)));
}

// The least count up to which a negative binomial has this share of its probability.
function countQuantile(mean, excess, share) {
  const size = 1 / greatest(excess, 1e-8 / greatest(mean, 1));
  if (!(mean * (1 + 10 / sqrt(size)) < 5e6)) return NaN;
  const odds = ln(mean / (size + mean));
  let logChance = -size * Math.log1p(mean / size);
  let count = 0;
  for (let total = exp(logChance); total < share; total += exp(logChance)) {
    logChance += odds + ln((size + count) / (count + 1));
    count++;
  }
  return count;
}

const RANGES = {
  normal(rule, { eta, error, weight }) {
    const margin = rule.reach * Math.hypot(error, rule.noise / sqrt(weight));
    return [eta - margin, eta + margin];
  },
  chance(rule, { eta, error, model }) {
    return [-1, 1].map((side) => model.predictions([eta + side * rule.reach * error])[0]);
  },
  // The delta method, on one class's log-odds against all the others.
  classes(rule, { found, at, model }) {
    const logOdds = (eta) => {
      const chances = model.predictions(eta);
      return ln(chances[at] / sum(chances.filter((_, other) => other !== at)));
    };
    const moved = (k, step) => logOdds(found.eta.map((each, j) => each + (j === k ? step : 0)));
    const slopes = found.eta.map((_, k) => (moved(k, 1e-5) - moved(k, -1e-5)) / 2e-5);
    const error = length(rule.root, slopes.flatMap((s) => [1, ...found.x].map((x) => s * x)));
    return [-1, 1].map((side) => 1 / (1 + exp(-logOdds(found.eta) - side * rule.reach * error)));
  },
  count(rule, { mean, error, weight }) {
    const count = mean * weight;
    const excess = rule.linear / count + rule.quadratic + error * error * (1 + rule.quadratic);
    const tail = (1 - rule.coverage) / 2;
    return [tail, 1 - tail].map((share) => countQuantile(count, excess, share) / weight);
  },
  scatter(rule, { eta, mean, error, weight }) {
    const ends = rule.ends.map((heights) => joined(eta, rule.knots, heights) / sqrt(weight));
    const unusual = greatest(error ** 2 - rule.usualError ** 2, 0) * rule.reach ** 2;
    let low = ends[1] - sqrt((ends[1] - ends[0]) ** 2 + unusual);
    let high = ends[1] + sqrt((ends[2] - ends[1]) ** 2 + unusual);
    if (rule.holdsMean) [low, high] = [Math.min(low, 0), greatest(high, 0)];
    let [lower, upper] = [low, high].map((end) => mean + (rule.additive ? 1 : mean) * end);
    if (rule.fromZero) lower = greatest(lower, Math.min(mean, 0));
    if (!rule.whole) return [lower, upper];
    return [Math.min(Math.floor(lower + 0.5), Math.floor(mean)), Math.floor(upper + 0.5)];
  },
  table(rule, { eta, mean, error }) {
    const { knots, errors } = rule;
    const outside = knots.length > 1 && (eta < knots[0] || eta > knots.at(-1));
    if (outside || error > errors.at(-1)) return [NaN, NaN];
    return rule.ends
      .map((rows) => joined(eta, knots, rows.map((row) => joined(error, errors, row))))
      .map((end) => (rule.additive ? mean + end : mean * end));
  },
};

const isSeparated = (found) => found.unbounded || !known(sum([...found.eta, ...found.why.flat()]));

function rangeOf(data, model, row, found, at) {
  const rule = data.range;
  const eta = found.eta[0];
  const weight = data.weight ?? row[data.weightAt];
  if (!rule || isSeparated(found) || !(weight > 0)) return [NaN, NaN];
  const mean = rule.additive ? eta : exp(eta);
  const error = rule.root && rule.kind !== "classes" ? length(rule.root, [1, ...found.x]) : 0;
  const [low, high] = RANGES[rule.kind](rule, { eta, mean, error, weight, found, at, model });
  if (data.isChance || !known(low + high)) return [low, high];
  // An end that lies past a pole of the target's transform, or outside its domain, has no limit.
  const nudge = 1e-6 * (high - low);
  const falls = model.undo(mean + nudge) < model.undo(mean - nudge);
  const [lower, upper] = (falls ? [high, low] : [low, high]).map(model.undo);
  const centre = model.undo(mean);
  return [
    lower <= centre || low > mean ? lower : -Infinity,
    upper >= centre || high < mean ? upper : Infinity,
  ];
}

// The prediction of the average case, and what each reason adds to it. They are added a little at
// a time, forwards and backwards in turn, and last comes whatever a limit takes off.
function changesOf(data, model, found, at) {
  const predict = (sums) => {
    return model.predictions(data.cutPoints.map((cut, k) => cut + sums[k % sums.length]))[at];
  };
  let sums = data.base;
  const cut = sums.map((each, k) => {
    return found.eta[k] - data.cutPoints[k] - each - sum(found.why.map((why) => why[k]));
  });
  const shares = [cut, ...found.why];
  const order = [...shares.keys()];
  const changes = shares.map(() => 0);
  const average = predict(sums);
  let last = average;
  for (let round = 0; round < data.rounds; round++, order.reverse()) {
    for (const j of order) {
      sums = sums.map((each, k) => each + shares[j][k] / data.rounds);
      const next = predict(sums);
      changes[j] += next - last;
      last = next;
    }
  }
  return { average, held: changes[0], changes: changes.slice(1) };
}

// Words.

const withDigits = (value, digits) => {
  const notation = value && (abs(value) < 1e-4 || abs(value) >= 1e15) ? "scientific" : "standard";
  const text = value.toLocaleString("en-US", { maximumSignificantDigits: digits, notation });
  return text.replace("-", "−");
};

function figure(data, value, digits) {
  if (!data.isChance) return Number.isFinite(value) ? withDigits(value, digits) : "no limit";
  if (value > 0 && value < 0.001) return "under 0.1%";
  return value < 1 && value > 0.999 ? "over 99.9%" : `${(100 * value).toFixed(1)}%`;
}

function change(data, value, largest) {
  const unit = data.isChance ? 100 : 1;
  const step = 10 ** (Math.floor(Math.log10(unit * largest || 1)) - 2);
  const amount = Math.round((unit * value) / step) * step || 0;
  return (amount > 0 ? "+" : "") + withDigits(amount, 3) + (data.isChance ? " points" : "");
}

function caution(data, row, utc, found, value) {
  if (!known(value)) {
    const empty = data.inputs.find((_, at) => !known(row[at]));
    if (empty) return `There is no prediction until ${empty.name} has a value.`;
    if (found.tied) return `There is no prediction, since no past case had ${found.tied} like this.`;
    return "There is no prediction, since the model has learned nothing of such a case.";
  }
  if (isSeparated(found)) {
    return "Beware: all cases like this had one outcome, so this is too sure.";
  }
  const far = data.inputs.find(({ allowed }, at) => {
    return allowed && (utc[at] < (allowed[0] ?? -Infinity) || utc[at] > (allowed[1] ?? Infinity));
  });
  if (far) return `Beware: ${far.name} is outside what the model learned from, so this is a guess.`;
  if (data.fromZero && value < 0) {
    return "Beware: no past case was below zero, so the model does not suit this one.";
  }
  const late = data.inputs.find(({ farFuture }, at) => utc[at] > farFuture);
  const trend = "This takes their trend to go on, and any range leaves out the risk that it does not.";
  return late ? `Beware: ${late.name} is well past the rows that the model learned from. ${trend}` : "";
}

// The row, with typical values for what was not `given`, but that nested categories go together. An
// outer one follows a settled inner one, which first takes a level within its settled outer ones.
function together(data, row, given) {
  const values = row.map((value, at) => (given.has(at) ? value : data.inputs[at].typical));
  const settled = new Set(given);
  const order = [...data.nested].sort((a, b) => given.has(b.inner) - given.has(a.inner));
  for (const pair of order) {
    const { inner, outer } = pair;
    const others = data.nested.filter((each) => each.inner === inner && settled.has(each.outer));
    const fits = (level) => others.every((each) => each.outers.get(level) === values[each.outer]);
    if (!settled.has(inner) && !fits(values[inner])) {
      values[inner] = [...pair.outers.keys()].find(fits) ?? values[inner];
    }
    if (!settled.has(outer)) values[outer] = pair.outers.get(values[inner]) ?? values[outer];
    settled.add(inner).add(outer);
  }
  return values;
}

// The page.

const element = (id) => document.getElementById(id);

// An element's words, with the exact number behind them.
function write(id, text, value = NaN) {
  element(id).textContent = text;
  element(id).dataset.value = value;
}

function show(data, model, row) {
  const utc = row.map((value, at) => inUtc(+value, data.inputs[at].zone));
  const found = model.score(row, utc);
  const at = greatest(found.predictions.indexOf(greatest(...found.predictions)), 0);
  const value = found.predictions[at];
  const [lower, upper] = known(value) ? rangeOf(data, model, row, found, at) : [NaN, NaN];
  const { average, held, changes } = changesOf(data, model, found, at);
  const explained = known(value) && known(sum(changes));
  const largest = explained ? greatest(abs(held), ...changes.map(abs)) : 0;
  const spread = known(upper - lower) ? upper - lower : largest;
  const needed = Math.floor(3 + Math.log10(abs(value) / spread));
  const digits = Number.isFinite(needed) ? Math.min(greatest(needed, 3), 12) : 4;
  const words = (each) => figure(data, each, digits);
  const named = data.classes.length ? `${data.classes[at]}, at ` : "";
  write("prediction", known(value) ? named + words(value) : "not known", value);
  write("lower", known(lower) ? `${data.rangeWords} ${words(lower)}` : "", lower);
  write("upper", known(lower) ? ` to ${words(upper)}.` : "", upper);
  const chances = data.classes.map((name, k) => `${name} ${words(found.predictions[k])}`);
  write("chances", known(value) ? chances.join(", ") : "", found.predictions.join());
  write("caution", caution(data, row, utc, found, value));
  const isHeld = abs(held) > 1e-3 * largest;
  const limit = ` To stay within past cases, the model adds ${change(data, held, largest)}.`;
  write("average", explained ? `An average case gets ${words(average)}.${isHeld ? limit : ""}` : "");
  changes.forEach((each, k) => {
    write(`why${k}`, explained ? change(data, each, largest) : "", each);
    element(`why${k}`).dataset.shares = found.why[k].join();
    const width = explained ? (50 * abs(each)) / (largest || 1) : 0;
    const bar = element(`bar${k}`);
    bar.style.width = `${width}%`;
    bar.style.marginLeft = `${each < 0 ? 50 - width : 50}%`;
    bar.className = each < 0 ? "down" : "";
  });
}

function start(data, model) {
  if (data.range?.root) {
    const bytes = Uint8Array.from(atob(data.range.root), (char) => char.charCodeAt(0));
    data.range.root = new Float64Array(bytes.buffer);
  }
  const row = data.inputs.map((input) => input.typical);
  for (const pair of data.nested) pair.outers = new Map(pair.levels);
  const given = new Set();
  const update = () => {
    together(data, row, given).forEach((value, at) => given.has(at) || setters[at](value));
    show(data, model, row);
  };
  const setters = data.inputs.map((input, at) => {
    const field = element(`input${at}`);
    const slider = element(`slider${at}`);
    const unit = input.kind === "number" ? 1 : DAY;
    const set = (value, source) => {
      row[at] = value;
      if (!slider) field.selectedIndex = input.levels.indexOf(value);
      if (slider && source !== slider) slider.value = value;
      if (slider && source !== field) field.valueAsNumber = value * unit;
    };
    const listen = (source, read) => {
      source.addEventListener("input", () => {
        set(read(), source);
        given.add(at);
        update();
      });
    };
    if (slider) {
      const { low, high, step } = input;
      const round = (value) => Number(value.toPrecision(12));
      slider.min = round(Math.floor(low / step) * step);
      slider.max = round(Math.ceil(high / step) * step);
      slider.step = step;
      listen(slider, () => slider.valueAsNumber);
    }
    listen(field, () => (slider ? field.valueAsNumber / unit : input.levels[field.selectedIndex]));
    return set;
  });
  const reset = () => {
    given.clear();
    update();
  };
  element("reset").addEventListener("click", reset);
  element("panel").hidden = false;
  reset();
}
