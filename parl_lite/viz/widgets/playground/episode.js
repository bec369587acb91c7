// @ts-check
// Held-out tasks to look at, and an episode's stages as the bars of a Gantt chart.
import { generator, HELD_OUT } from "./random.js";
import { drawTask } from "./world.js";

/** @import { Settings } from "./settings.js" */
/** @import { Stage, Task } from "./world.js" */

export const FAMILIES = ["deep", "wide", "chain"];
const MOST_ITEMS = 16; // more would be tiresome to play by hand

/** @type {(settings: Settings, family: string, number: number) => { task: Task, luck: number[] }} */
export function sampleTask(settings, family, number) {
  for (const uniform = generator(2 + number, HELD_OUT); ; ) {
    const task = drawTask(settings, uniform);
    if (task.family === family && task.items.length <= MOST_ITEMS) return { task, luck: task.items.map(uniform) };
  }
}

/** @type {(stages: Stage[]) => [number, number, number, boolean, boolean][]} */
export function barsOf(stages) {
  let clock = 0;
  return stages.flatMap(({ steps, subagents }) => {
    const begun = clock, lengths = subagents.map((x) => x.steps), slowest = Math.max(0, ...lengths);
    clock += steps + slowest;
    /** @type {ReturnType<typeof barsOf>} */
    const bars = subagents.map((x, i) => [i + 1, begun + steps, x.steps, i === lengths.indexOf(slowest), x.finished]);
    return [[0, begun, steps, true, true], ...bars];
  });
}
