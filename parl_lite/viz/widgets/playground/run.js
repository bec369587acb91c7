// @ts-check
// One setting in training, on a few seeds, as the page knows it. Its curves are always those of its present settings.
import { Background } from "./background.js";
import { sameButForSchedules, sharedUpdates } from "./settings.js";

/** @import { Settings } from "./settings.js" */
/** @import { Scores, Statistics } from "./trainer.js" */
/** @typedef {{ seen: boolean, playing: boolean, speed: number }} Clock  `speed` is the most updates a second. */

export const SEEDS = 3;
const STRIDE = 2; // updates in one job

export class Run {
  /** @param {Settings} settings @param {Clock} clock @param {() => void} changed */
  constructor(settings, clock, changed) {
    this.settings = settings;
    this.clock = clock;
    this.changed = changed;
    this.background = new Background();
    /** @type {Statistics[][]} For each update, each seed's. */
    this.log = [];
    /** @type {(Scores & { seed: number, ending: string })[] | undefined} Once it has finished. */
    this.results = undefined;
    /** @type {Record<string, Scores> | undefined} */
    this.baselines = undefined;
    this.wanted = 0; // updates to reach even while paused
    this.version = 0; // an answer to an older one is thrown away
    this.busy = false;
  }

  /** @type {(settings: Settings, keep?: number) => void} Go back to the first update that the change would have affected. */
  change(settings, keep = sharedUpdates(this.settings, settings)) {
    if (!sameButForSchedules(this.settings, settings)) this.baselines = undefined;
    if (keep < settings.steps) this.results = undefined;
    this.wanted = this.clock.playing ? 0 : Math.max(this.wanted, this.log.length); // while paused, it comes back to where it was
    this.log.length = Math.min(this.log.length, keep);
    this.settings = settings;
    this.version++;
  }

  /** Do what is due, until nothing is. Nothing is awaited between finding that and ending, or a call could be lost. */
  async work() {
    if (this.busy) return;
    this.busy = true;
    for (let job; this.clock.seen && (job = this.nextJob()); this.changed()) await job;
    this.busy = false;
  }

  /** @returns {Promise<unknown> | undefined} It has begun, if there is one. */
  nextJob() {
    const { settings, version, background } = this, done = this.log.length;
    const goal = Math.min(this.clock.playing ? Infinity : this.wanted, settings.steps);
    if (!this.baselines && (done || !goal)) { // the first curves come before them
      return background.ask("baselines", settings).then((x) => version === this.version && (this.baselines = x));
    }
    if (done < goal) return this.train(Math.min(done + STRIDE, goal));
    if (done < settings.steps || this.results) return undefined;
    return background.ask("results", settings, SEEDS).then((x) => version === this.version && (this.results = x));
  }

  /** @param {number} until */
  async train(until) {
    const { version, clock } = this, began = performance.now();
    const rows = await this.background.ask("train", this.settings, SEEDS, this.log.length, until);
    if (version === this.version) this.log.push(...rows);
    this.changed();
    const rest = clock.playing ? began + (1000 * STRIDE) / clock.speed - performance.now() : 0;
    if (rest > 0) await new Promise((wake) => setTimeout(wake, rest));
  }

  stop() {
    this.background.stop();
  }
}
