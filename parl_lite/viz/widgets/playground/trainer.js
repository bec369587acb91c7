// @ts-check
// PARL's update, as in parl_lite/trainer.py: roll groups out, reward them, and step on the clipped loss.
import { Policy, sumOf } from "./policy.js";
import { generator, HELD_OUT } from "./random.js";
import { lambdas } from "./settings.js";
import { drawTask, play } from "./world.js";

/** @import { Decision, Noise } from "./policy.js" */
/** @import { Settings } from "./settings.js" */
/** @import { Act, Episode, Task } from "./world.js" */
/**
 * @typedef {{ task: Task, luck: number[], noise: Noise }} Attempt  A task, and all the randomness of one rollout.
 * @typedef {Record<"f1" | "critical_steps" | "subagents" | "finished" | "parallel" | "finish", number>} Statistics
 *   Means over a batch. The last two are the bonuses, each times its λ.
 * @typedef {Record<"f1" | "critical_steps" | "subagents" | "on_chains", number> & { finish_rate: number | null }} Scores
 * @typedef {{ updates: number, arrays: Float64Array[] }} Checkpoint
 */

const EVAL_TASKS = 3000;

/** @type {<T>(things: T[], value: (thing: T) => number) => number} */
export const meanOf = (things, value) => things.reduce((total, thing) => total + value(thing), 0) / things.length;

/** @type {(episode: Episode, cap: number) => number[]} r_parallel and r_finish. */
export const bonuses = ({ subagents, finished }, cap) => [Math.min(subagents / cap, 1), finished / Math.max(subagents, 1)];

export class Trainer {
  /** @param {Settings} settings @param {number} seed */
  constructor(settings, seed) {
    this.settings = settings;
    this.seed = seed;
    this.updates = 0;
    this.policy = new Policy(settings, generator(seed, 0));
    this.adam = this.policy.heads.map(({ network: { weights, gradient } }) => {
      return { weights, gradient, mean: new Float64Array(weights.length), square: new Float64Array(weights.length) };
    });
  }

  /** @returns {Statistics} */
  update() {
    const { tasks, group_size } = this.settings, uniform = generator(this.seed, this.updates + 1);
    const groups = Array.from({ length: tasks }, () => {
      const task = drawTask(this.settings, uniform);
      return Array.from({ length: group_size }, () => ({ task, luck: task.items.map(uniform), noise: uniform }));
    });
    return this.learn(groups).statistics;
  }

  /** @type {(groups: Attempt[][]) => { statistics: Statistics, episodes: Episode[] }} */
  learn(groups) {
    const { settings, policy } = this, [lambdaParallel, lambdaFinish] = lambdas(settings, this.updates);
    const played = [];
    let tokens = 0;
    for (const group of groups) {
      const rollouts = group.map(({ task, luck, noise }) => {
        /** @type {Decision[]} */
        const decisions = [];
        const episode = play(settings, task, luck, (view, stage) => policy.act(view, stage, noise, decisions));
        const [rParallel, rFinish] = bonuses(episode, settings.subagent_cap);
        const parallel = lambdaParallel * rParallel, finish = lambdaFinish * rFinish;
        return { episode, decisions, parallel, finish, reward: parallel + finish + episode.f1 };
      });
      const first = rollouts[0].reward, baseline = meanOf(rollouts, (x) => x.reward - first); // so that ties cancel exactly
      for (const { decisions, reward } of rollouts) {
        tokens += decisions.length;
        for (const { row, choice } of decisions) {
          row.advantage[choice] += reward - first - baseline;
          row.chosen[choice]++;
        }
      }
      played.push(...rollouts);
    }

    for (let epoch = 0; epoch < settings.epochs; epoch++) {
      this.backward(tokens, epoch > 0);
      this.step(this.updates * settings.epochs + epoch + 1);
    }
    policy.forget();
    this.updates++;

    const episodes = played.map((x) => x.episode);
    const statistics = {
      f1: meanOf(episodes, (x) => x.f1),
      critical_steps: meanOf(episodes, (x) => x.critical_steps),
      subagents: meanOf(episodes, (x) => x.subagents),
      finished: meanOf(episodes, (x) => x.finished),
      parallel: meanOf(played, (x) => x.parallel),
      finish: meanOf(played, (x) => x.finish),
    };
    return { statistics, episodes };
  }

  /**
   * The gradient of −(1/N) Σ [clip(ratio, α, β)·A + entropy·H] over the batch's N decisions. Decisions that made
   * the same choice on the same input have the same ratio, so their advantages were added up.
   * @type {(tokens: number, weightsChanged: boolean) => void}
   */
  backward(tokens, weightsChanged) {
    const { alpha, beta, entropy } = this.settings;
    for (const head of this.policy.heads) {
      head.network.gradient.fill(0);
      for (const row of head.rows) {
        if (weightsChanged) head.score(row);
        const dLogProbs = [];
        for (const [from, to] of head.tables) {
          const visits = sumOf(row.chosen, from, to);
          for (let k = from; k < to; k++) {
            const ratio = Math.exp(row.logProbs[k] - row.oldLogProbs[k]);
            const dObjective = alpha <= ratio && ratio <= beta ? ratio * row.advantage[k] : 0;
            const dEntropy = -visits * row.probs[k] * (row.logProbs[k] + 1);
            dLogProbs.push(-(dObjective + entropy * dEntropy) / tokens);
          }
        }
        head.backward(row, dLogProbs);
      }
    }
  }

  /** @type {(t: number) => void} Adam's step number t, with PyTorch's defaults. */
  step(t) {
    const rate = this.settings.learning_rate / (1 - 0.9 ** t), correction = 1 - 0.999 ** t;
    for (const { weights, gradient, mean, square } of this.adam) {
      for (let i = 0; i < weights.length; i++) {
        mean[i] += 0.1 * (gradient[i] - mean[i]);
        square[i] += 0.001 * (gradient[i] ** 2 - square[i]);
        weights[i] -= (rate * mean[i]) / (Math.sqrt(square[i] / correction) + 1e-8);
      }
    }
  }

  /** @type {<T>(noise: Noise, use: (act: Act) => T) => T} Use the present policy without learning from it. */
  acting(noise, use) {
    const result = use((view, stage) => this.policy.act(view, stage, noise, []));
    this.policy.forget();
    return result;
  }

  /** @returns {Scores} */
  scores() {
    return this.acting(generator(1, HELD_OUT), (act) => evaluate(this.settings, act));
  }

  /** @returns {Checkpoint} */
  save() {
    return { updates: this.updates, arrays: this.state().map((x) => x.slice()) };
  }

  /** @type {(checkpoint: Checkpoint) => void} */
  load({ updates, arrays }) {
    this.updates = updates;
    this.state().forEach((x, i) => x.set(arrays[i]));
  }

  /** @returns {Float64Array[]} */
  state() {
    return this.adam.flatMap(({ weights, mean, square }) => [weights, mean, square]);
  }
}

/** @type {(settings: Settings, act: Act) => Scores} On held-out tasks, the same for every seed and baseline. */
export function evaluate(settings, act) {
  const uniform = generator(0, HELD_OUT);
  const played = Array.from({ length: EVAL_TASKS }, () => {
    const task = drawTask(settings, uniform);
    return { family: task.family, ...play(settings, task, task.items.map(uniform), act) };
  });
  const subagents = meanOf(played, (x) => x.subagents);
  return {
    f1: meanOf(played, (x) => x.f1),
    critical_steps: meanOf(played, (x) => x.critical_steps),
    subagents,
    finish_rate: subagents ? meanOf(played, (x) => x.finished) / subagents : null,
    on_chains: meanOf(played.filter((x) => x.family === "chain"), (x) => x.subagents),
  };
}

/** @type {(scores: Scores, serial: Scores) => string} A word for how a run ended, by the book's thresholds. */
export function ending({ f1, subagents, finish_rate, on_chains }, serial) {
  if (subagents < 0.5) return "collapsed";
  if (Number(finish_rate) < 0.85) return "spurious";
  if (on_chains > 2) return "wasteful";
  return f1 < serial.f1 + 0.1 ? "weak" : "healthy";
}
