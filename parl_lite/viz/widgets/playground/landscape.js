// @ts-check
// The expected reward of a policy with two numbers, and the way that its gradient leads.
import { between, generator, HELD_OUT } from "./random.js";
import { bonuses, meanOf } from "./trainer.js";
import { drawTask, expert, play } from "./world.js";

/** @import { Settings } from "./settings.js" */
/** @typedef {number[][][]} Terms  For each step of p and of q: the mean F1, r_parallel and r_finish. */

const CELLS = 8, TASKS = 600;

/**
 * The policy delegates in a share p of its stages. It then makes the expert's choice for a share q of the items,
 * and a random one for the rest. Every (p, q) gets the same tasks and the same randomness.
 * @type {(settings: Settings) => Terms}
 */
export function measureTerms(settings) {
  const uniform = generator(0, HELD_OUT), steps = Array.from({ length: CELLS + 1 }, (_, i) => i / CELLS);
  const attempts = Array.from({ length: TASKS }, () => {
    const task = drawTask(settings, uniform), luck = task.items.map(uniform);
    const stages = Array.from({ length: settings.stages }, () => {
      return { mode: uniform(), skill: luck.map(uniform), guess: luck.map(() => between(uniform, 0, settings.specialists)) };
    });
    return { task, luck, stages };
  });
  /** @type {(p: number, q: number) => number[]} */
  function terms(p, q) {
    const episodes = attempts.map(({ task, luck, stages }) => play(settings, task, luck, (view, stage) => {
      const { mode, skill, guess } = stages[stage];
      if (mode >= p) return { delegate: false };
      const best = expert(view, stage);
      return { delegate: true, share: best.share, specialist: best.specialist?.map((x, i) => (skill[i] < q ? x : guess[i])) };
    }));
    const rows = episodes.map((episode) => [episode.f1, ...bonuses(episode, settings.subagent_cap)]);
    return [0, 1, 2].map((term) => meanOf(rows, (row) => row[term]));
  }
  return steps.map((p) => steps.map((q) => terms(p, q)));
}

/** @type {(terms: Terms, lambdas: number[]) => (p: number, q: number) => number} J(p, q), in straight lines between the measured points. */
export function expectedReward(terms, [lambdaParallel, lambdaFinish]) {
  const table = terms.map((row) => row.map(([f1, parallel, finish]) => f1 + lambdaParallel * parallel + lambdaFinish * finish));
  return (p, q) => {
    const [i, j] = [p, q].map((x) => Math.min(Math.floor(x * CELLS), CELLS - 1)), s = p * CELLS - i, t = q * CELLS - j;
    const along = (/** @type {number[]} */ row) => (1 - t) * row[j] + t * row[j + 1];
    return (1 - s) * along(table[i]) + s * along(table[i + 1]);
  };
}

/** @type {(reward: (p: number, q: number) => number, from: number[]) => number[][]} Gradient ascent, equally fast in both numbers. */
export function climb(reward, from) {
  const inside = (/** @type {number} */ x) => Math.min(Math.max(x, 0), 1), nudge = 0.01, path = [from];
  /** @type {(f: (x: number) => number, x: number) => number} */
  const slope = (f, x) => (f(inside(x + nudge)) - f(inside(x - nudge))) / (inside(x + nudge) - inside(x - nudge));
  for (let [p, q] = from; path.length < 1500; path.push([p, q])) {
    [p, q] = [inside(p + 0.02 * slope((x) => reward(x, q), p)), inside(q + 0.02 * slope((x) => reward(p, x), q))];
  }
  return path;
}
