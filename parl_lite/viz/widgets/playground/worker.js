// @ts-check
// What runs off the page's own thread. It works only when asked, so a page that asks nothing uses no CPU.
import { measureTerms } from "./landscape.js";
import { generator, HELD_OUT } from "./random.js";
import { ending, evaluate, Trainer } from "./trainer.js";
import { expert, play, serial } from "./world.js";

/** @import { Settings } from "./settings.js" */
/** @import { Checkpoint, Scores, Statistics } from "./trainer.js" */
/** @import { Episode, Task } from "./world.js" */

/** @type {Checkpoint[][]} Of every seed, after each update. A change of schedule goes back to where it first matters. */
const checkpoints = [];

/** @type {(settings: Settings, seeds: number, updates: number) => Trainer[]} As they were after that many updates. */
function trainersAt(settings, seeds, updates) {
  const trainers = Array.from({ length: seeds }, (_, i) => new Trainer(settings, settings.seed + i));
  if (updates) trainers.forEach((trainer, i) => trainer.load(checkpoints[updates][i]));
  return trainers;
}

export const JOBS = {
  /** @type {(settings: Settings, seeds: number, from: number, until: number) => Statistics[][]} For each update, each seed's. */
  train(settings, seeds, from, until) {
    const trainers = trainersAt(settings, seeds, from), log = [];
    for (let updates = from; updates < until; updates++) {
      log.push(trainers.map((trainer) => trainer.update()));
      checkpoints[updates + 1] = trainers.map((trainer) => trainer.save());
    }
    return log;
  },

  /** @type {(settings: Settings, updates: number, task: Task, luck: number[]) => Episode} By the first seed's policy. */
  episode(settings, updates, task, luck) {
    return trainersAt(settings, 1, updates)[0].acting(generator(2, HELD_OUT), (act) => play(settings, task, luck, act));
  },

  /** @type {(settings: Settings) => Record<string, Scores>} */
  baselines: (settings) => ({ serial: evaluate(settings, serial), expert: evaluate(settings, expert) }),

  /** @type {(settings: Settings, seeds: number) => (Scores & { seed: number, ending: string })[]} After the last update. */
  results(settings, seeds) {
    const alone = evaluate(settings, serial);
    return trainersAt(settings, seeds, settings.steps).map((trainer) => {
      const scores = trainer.scores();
      return { seed: trainer.seed, ...scores, ending: ending(scores, alone) };
    });
  },

  terms: measureTerms,
};

globalThis.onmessage = (/** @type {MessageEvent} */ { data: [job, ...given] }) => postMessage(Reflect.apply(Reflect.get(JOBS, job), null, given));
