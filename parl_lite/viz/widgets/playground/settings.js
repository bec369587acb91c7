// @ts-check
// A run's settings, under the package's names: its schedules, and how it is written as a link and as a command.

/**
 * @typedef {Record<"steps" | "tasks" | "group_size" | "epochs" | "learning_rate" | "alpha" | "beta" | "entropy" | "seed"
 *   | "subagent_cap" | "budget" | "context" | "subagent_limit" | "stages" | "items" | "specialists" | "hint_noise"
 *   | "accuracy" | "wrong_accuracy" | "hidden", number> & Record<ScheduleName, string>} Settings
 * @typedef {"parallel_schedule" | "finish_schedule"} ScheduleName
 * @typedef {number[]} Point  [share of training done, λ]
 * @typedef {{ name: keyof Settings, label: string, min: number, max: number, step: number }} Field  A number that the reader may set.
 */

/** @type {ScheduleName[]} */
export const SCHEDULES = ["parallel_schedule", "finish_schedule"];
export const MOST_LAMBDA = 2, MOST_POINTS = 12;

/** @type {(text: string) => Point[]} From text such as "0:1 0.3:0". */
export function parsePoints(text) {
  const points = text.trim().split(/[\s,;]+/).map((pair) => pair.split(":").map((x) => (x ? Number(x) : NaN)));
  const fits = (/** @type {Point} */ [at, lambda, ...more]) => at >= 0 && at <= 1 && lambda >= 0 && lambda <= MOST_LAMBDA && !more.length;
  if (!points.every(fits)) {
    throw new RangeError(`a schedule is points such as 0:1 0.3:0, each a share of training from 0 to 1 and a λ from 0 to ${MOST_LAMBDA}`);
  }
  if (points.length > MOST_POINTS) throw new RangeError(`a schedule has at most ${MOST_POINTS} points`);
  if (points.some(([at], i) => i && at < points[i - 1][0])) throw new RangeError("a schedule's points must be in order of time");
  return points;
}

/** @type {(points: Point[]) => string} */
export const writePoints = (points) => points.map((point) => point.map((x) => +x.toFixed(6)).join(":")).join(" ");

/** @type {(points: Point[], progress: number) => number} Straight between the points, and level outside them. */
export function interpolate(points, progress) {
  const next = points.findIndex(([at]) => at > progress);
  if (next <= 0) return points[next ? points.length - 1 : 0][1];
  const [[x0, y0], [x1, y1]] = points.slice(next - 1);
  return y0 + ((y1 - y0) * (progress - x0)) / (x1 - x0);
}

/**
 * λ1 and λ2 after this many updates. They are rounded, so that adding a point on a line leaves the line as it was.
 * @type {(settings: Settings, updates: number) => number[]}
 */
export function lambdas(settings, updates) {
  return SCHEDULES.map((name) => +interpolate(parsePoints(settings[name]), updates / settings.steps).toFixed(3));
}

/** @type {(before: Settings, after: Settings) => boolean} */
export function sameButForSchedules(before, after) {
  const rest = (/** @type {Settings} */ x) => JSON.stringify({ ...x, parallel_schedule: "", finish_schedule: "" });
  return rest(before) === rest(after);
}

/** @type {(before: Settings, after: Settings) => number} How many updates the two have in common. */
export function sharedUpdates(before, after) {
  if (!sameButForSchedules(before, after)) return 0;
  let updates = 0;
  while (updates < after.steps && String(lambdas(before, updates)) === String(lambdas(after, updates))) updates++;
  return updates;
}

/** @type {(text: string, progress: number) => string} The schedule as it was until now, and then 0. */
export function offFrom(text, progress) {
  const points = parsePoints(text), now = Math.floor(progress * 1e6) / 1e6;
  const past = points.filter(([at]) => at < now), lambda = interpolate(points, now);
  return writePoints([...past, ...(lambda && now ? [[now, lambda]] : []), [now, 0]]);
}

/** @type {(defaults: Settings, fields: Field[], values: Record<string, unknown>) => Settings} Throws a RangeError. */
export function checked(defaults, fields, values) {
  /** @type {Record<string, string | number>} */
  const changes = {};
  for (const [name, value] of Object.entries(values)) {
    const field = fields.find((x) => x.name === name), number = String(value).trim() ? Number(value) : NaN;
    if (SCHEDULES.some((x) => x === name)) changes[name] = writePoints(parsePoints(String(value)));
    else if (!field) throw new RangeError(`there is no setting “${name.slice(0, 30)}”`);
    else if (number >= field.min && number <= field.max && (field.step < 1 || Number.isInteger(number))) changes[name] = number;
    else throw new RangeError(`${name} must be a ${field.step < 1 ? "" : "whole "}number from ${field.min} to ${field.max}`);
  }
  return { ...defaults, ...changes };
}

/** @type {(settings: Settings, other: Settings, fields: Field[]) => string} In words, where the first differs from the other. */
export function differences(settings, other, fields) {
  const named = [...SCHEDULES.map((name, i) => ({ name, label: `λ${i + 1}` })), ...fields];
  const differing = named.filter(({ name }) => settings[name] !== other[name]);
  return differing.map(({ name, label }) => `${label} ${settings[name]}`).join(", ") || "the same settings";
}

/** @type {(settings: Settings, defaults: Settings) => [string, string][]} The schedules, the seed, and whatever else was changed. */
function chosen(settings, defaults) {
  const names = /** @type {(keyof Settings)[]} */ (Object.keys(settings));
  const others = names.filter((name) => typeof settings[name] === "number" && name !== "seed" && settings[name] !== defaults[name]);
  return [...SCHEDULES, ...others, /** @type {const} */ ("seed")].map((name) => [name, String(settings[name])]);
}

/** @type {(settings: Settings, pinned: Settings | undefined, defaults: Settings) => string} */
export function toQuery(settings, pinned, defaults) {
  const more = pinned ? chosen(pinned, defaults).map(([name, value]) => [`pinned.${name}`, value]) : [];
  return String(new URLSearchParams([...chosen(settings, defaults), ...more])).replaceAll("%3A", ":");
}

/** @type {(query: string, defaults: Settings, fields: Field[]) => (Settings | undefined)[]} The run and the pinned run, if it names them. */
export function fromQuery(query, defaults, fields) {
  const addedByOthers = /^(utm_.*|.*clid|highlight)$/;
  const pairs = [...new URLSearchParams(query)].filter(([name]) => !addedByOthers.test(name));
  return [false, true].map((pinned) => {
    const own = pairs.filter(([name]) => name.startsWith("pinned.") === pinned);
    const values = Object.fromEntries(own.map(([name, value]) => [name.replace("pinned.", ""), value]));
    return own.length ? checked(defaults, fields, values) : undefined;
  });
}

/** @type {(settings: Settings, defaults: Settings) => string} Both λ are 1 by default, so a schedule's values are λ itself. */
export function toCommand(settings, defaults) {
  const options = chosen(settings, defaults).map(([name, value]) => (name === "seed" ? `--seed ${value}` : `--set "${name}=${value}"`));
  return `parl-lite train ${options.join(" ")} --out runs/playground`;
}
