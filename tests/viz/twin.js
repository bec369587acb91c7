// Runs the playground's modules under Node, on a job from the standard input.
import { readFileSync } from "node:fs";
import { climb, expectedReward } from "../../parl_lite/viz/widgets/playground/landscape.js";
import { lambdas, offFrom, sharedUpdates } from "../../parl_lite/viz/widgets/playground/settings.js";
import { ending, Trainer } from "../../parl_lite/viz/widgets/playground/trainer.js";
import { JOBS } from "../../parl_lite/viz/widgets/playground/worker.js";
import { expert, play, serial } from "../../parl_lite/viz/widgets/playground/world.js";

const jobs = {
  learn({ settings, weights, batches }) {
    const trainer = new Trainer(settings, 0), networks = trainer.policy.heads.map((head) => head.network);
    networks.forEach((network, i) => network.weights.set(weights[i]));
    return batches.map((groups) => {
      const attempts = groups.map((group) => group.map((x) => ({ ...x, task: group[0].task, noise: (stage, i) => x.noise[stage][i] })));
      return { ...trainer.learn(attempts), gradient: networks.flatMap((x) => [...x.gradient]), weights: networks.flatMap((x) => [...x.weights]) };
    });
  },
  scripts: ({ settings, attempts }) => [serial, expert].map((act) => attempts.map(({ task, luck }) => play(settings, task, luck, act))),
  train({ settings, seeds }) {
    JOBS.train(settings, seeds, 0, settings.steps);
    return { results: JOBS.results(settings, seeds), baselines: JOBS.baselines(settings) };
  },
  endings: ({ cases }) => cases.map((scores) => ending(scores, { f1: 0.6 })),
  lambdas: ({ settings }) => Array.from({ length: settings.steps }, (_, updates) => lambdas(settings, updates)),
  cut: ({ settings }) => Array.from({ length: settings.steps }, (_, updates) => {
    const cut = (name) => ({ [name]: offFrom(settings[name], updates / settings.steps) });
    const after = { ...settings, ...cut("parallel_schedule"), ...cut("finish_schedule") };
    return [sharedUpdates(settings, after), ...lambdas(after, updates)];
  }),
  valley({ settings, climbs }) {
    const terms = JOBS.terms(settings);
    return climbs.map(([weights, from]) => climb(expectedReward(terms, weights), from).at(-1));
  },
};

const { job, ...given } = JSON.parse(readFileSync(0, "utf8"));
console.log(JSON.stringify(jobs[job](given)));
