// @ts-check
// The orchestrator: one small network for the stage and one for each item, with their gradients by hand.

/** @import { Uniform } from "./random.js" */
/** @import { Settings } from "./settings.js" */
/** @import { Action, Item, View } from "./world.js" */
/**
 * What a network makes of one input. The episodes of a batch meet the same inputs again and again, so each
 * is computed once. The last three gather, for each choice, what the loss needs.
 * @typedef {{ input: number[], hidden: number[], logProbs: number[], probs: number[],
 *   oldLogProbs: number[], advantage: number[], chosen: number[] }} Row
 * @typedef {{ row: Row, choice: number }} Decision
 * @typedef {(stage: number, decision: number) => number} Noise  Decisions 0 and 1 are the stage's, and then come the items'.
 */

const SHARES = 4; // a subagent gets 1, 2, 3 or 4 items

/** @type {(length: number) => number[]} */
const zeros = (length) => new Array(length).fill(0);

/** @type {(values: number[], from: number, to: number) => number} */
export function sumOf(values, from, to) {
  let total = 0;
  for (let i = from; i < to; i++) total += values[i];
  return total;
}

/** @type {(values: number[], from: number, to: number) => void} In place. */
function logSoftmax(values, from, to) {
  let top = -Infinity, total = 0;
  for (let i = from; i < to; i++) top = Math.max(top, values[i]);
  for (let i = from; i < to; i++) total += Math.exp(values[i] - top);
  const logTotal = top + Math.log(total);
  for (let i = from; i < to; i++) values[i] -= logTotal;
}

/** @type {(x: number) => number} */
const logSigmoid = (x) => Math.min(x, 0) - Math.log1p(Math.exp(-Math.abs(x)));

/** Linear, tanh, linear. The weights lie in one array, in PyTorch's order. */
class Network {
  /** @param {number} inputs @param {number} width @param {number} outputs @param {Uniform} uniform */
  constructor(inputs, width, outputs, uniform) {
    this.inputs = inputs;
    this.width = width;
    this.outputs = outputs;
    this.second = width * (inputs + 1); // where the second layer's weights begin
    const length = this.second + outputs * (width + 1);
    this.weights = Float64Array.from({ length }, (_, i) => (2 * uniform() - 1) / Math.sqrt(i < this.second ? inputs : width));
    this.gradient = new Float64Array(length);
  }

  /** @type {(row: Row) => number[]} The logits. */
  forward({ input, hidden }) {
    const { weights, inputs, width, outputs, second } = this, logits = [];
    for (let j = 0; j < width; j++) {
      let sum = weights[width * inputs + j];
      for (let i = 0; i < inputs; i++) sum += weights[j * inputs + i] * input[i];
      hidden[j] = 1 - 2 / (Math.exp(2 * sum) + 1); // tanh, and quicker than Math.tanh
    }
    for (let k = 0; k < outputs; k++) {
      let sum = weights[second + outputs * width + k];
      for (let j = 0; j < width; j++) sum += weights[second + k * width + j] * hidden[j];
      logits.push(sum);
    }
    return logits;
  }

  /** @type {(row: Row, dLogits: number[]) => void} Add to the gradient. */
  backward({ input, hidden }, dLogits) {
    const { weights, gradient, inputs, width, outputs, second } = this;
    for (let k = 0; k < outputs; k++) gradient[second + outputs * width + k] += dLogits[k];
    for (let j = 0; j < width; j++) {
      let dHidden = 0;
      for (let k = 0; k < outputs; k++) {
        gradient[second + k * width + j] += dLogits[k] * hidden[j];
        dHidden += dLogits[k] * weights[second + k * width + j];
      }
      const dSum = dHidden * (1 - hidden[j] * hidden[j]);
      gradient[width * inputs + j] += dSum;
      for (let i = 0; i < inputs; i++) gradient[j * inputs + i] += dSum * input[i];
    }
  }
}

/** A network, and the rows that it has met since its weights were last used for a new batch. */
export class Head {
  /**
   * @param {Network} network
   * @param {number[][]} tables  Where each decision's choices lie among the outputs, as [from, to].
   * @param {boolean} holds  Whether the last output is the logit of holding an item back, a choice of its own.
   */
  constructor(network, tables, holds) {
    this.network = network;
    this.tables = tables;
    this.holds = holds;
    /** @type {Row[]} */
    this.rows = [];
  }

  /** @type {(input: number[]) => Row} */
  add(input) {
    const { outputs } = this.network;
    /** @type {Row} */
    const row = { input, hidden: [], logProbs: [], probs: [], oldLogProbs: [], advantage: zeros(outputs), chosen: zeros(outputs) };
    this.score(row);
    row.oldLogProbs = row.logProbs;
    this.rows.push(row);
    return row;
  }

  /** @type {(row: Row) => void} Its probabilities, under the present weights. */
  score(row) {
    const values = this.network.forward(row), last = values.length - 1;
    if (this.holds) {
      const handed = logSigmoid(-values[last]);
      logSoftmax(values, 0, last);
      for (let k = 0; k < last; k++) values[k] += handed;
      values[last] += handed; // log σ(x) = x + log σ(−x)
    } else {
      for (const [from, to] of this.tables) logSoftmax(values, from, to);
    }
    row.logProbs = values;
    row.probs = values.map(Math.exp);
  }

  /** @type {(row: Row, dLogProbs: number[]) => void} From the loss's slope along each log-probability. */
  backward(row, dLogProbs) {
    const { probs } = row, last = probs.length - 1, dLogits = [];
    if (this.holds) {
      const slope = sumOf(dLogProbs, 0, last), handed = sumOf(probs, 0, last);
      for (let k = 0; k < last; k++) dLogits.push(dLogProbs[k] - (probs[k] / handed) * slope);
      dLogits.push(handed * dLogProbs[last] - probs[last] * slope);
    } else {
      for (const [from, to] of this.tables) {
        const slope = sumOf(dLogProbs, from, to);
        for (let k = from; k < to; k++) dLogits.push(dLogProbs[k] - probs[k] * slope);
      }
    }
    this.network.backward(row, dLogits);
  }
}

export class Policy {
  /** @param {Settings} settings @param {Uniform} uniform */
  constructor(settings, uniform) {
    const { hidden, specialists } = settings, choices = specialists + 1;
    this.settings = settings;
    this.stage = new Head(new Network(5, hidden, 2 + SHARES, uniform), [[0, 2], [2, 2 + SHARES]], false);
    this.item = new Head(new Network(choices, hidden, choices, uniform), [[0, choices]], true);
    this.heads = [this.stage, this.item];
    /** @type {Map<number, Row>} */
    this.stageRows = new Map();
    /** @type {Map<Item, Row>[]} Of the items that are not ready, and of those that are. */
    this.itemRows = [new Map(), new Map()];
  }

  /** Call this when the weights have changed. */
  forget() {
    for (const rows of [this.stageRows, ...this.itemRows]) rows.clear();
    for (const head of this.heads) head.rows = [];
  }

  /** @type {(view: View, stage: number, noise: Noise, decisions: Decision[]) => Action} It adds to `decisions`. */
  act(view, stage, noise, decisions) {
    /** @type {(row: Row, from: number, to: number, decision: number) => number} */
    function sample(row, from, to, decision) {
      let choice = from, left = noise(stage, decision);
      while (choice < to - 1 && (left -= row.probs[choice]) >= 0) choice++;
      decisions.push({ row, choice });
      return choice - from;
    }

    const row = this.stageRow(view);
    if (sample(row, 0, 2, 0) === 0) return { delegate: false };
    const share = 1 + sample(row, 2, 2 + SHARES, 1), specialist = zeros(view.task.items.length);
    for (const i of view.todo) {
      specialist[i] = sample(this.itemRow(view.task.items[i], Number(view.isReady(i))), 0, this.item.network.outputs, 2 + i);
    }
    return { delegate: true, share, specialist };
  }

  /** @type {(view: View) => Row} */
  stageRow({ ready, todo, stepsLeft, contextLeft }) {
    const key = ((ready.length * 128 + todo.length) * 128 + stepsLeft) * 128 + contextLeft;
    let row = this.stageRows.get(key);
    if (!row) {
      const used = [1 - stepsLeft / this.settings.budget, 1 - contextLeft / this.settings.context];
      row = this.stage.add([ready.length / 8, todo.length / 16, Math.log(ready.length + 1), ...used]);
      this.stageRows.set(key, row);
    }
    return row;
  }

  /** @type {(item: Item, ready: number) => Row} */
  itemRow(item, ready) {
    let row = this.itemRows[ready].get(item);
    if (!row) this.itemRows[ready].set(item, (row = this.item.add([...item.hint, ready])));
    return row;
  }
}
