import { keepDrawn } from "./controls.js";
import { describe, gantt, ganttKey, plural } from "./draw.js";

export function render(place) {
  const { episodes, updates, families, budget } = place.model.get("data");
  return keepDrawn(place, ({ run = 0, family, update }, width) => {
    const { f1, bars } = episodes[run][family][update];
    const when = updates[update] ? `after ${plural(updates[update], "update")}` : "before any training";
    const title = `The same ${families[family]} task, ${when}`;
    return [`This episode: F1 ${f1.toFixed(2)}, ${describe(bars)}.`, gantt({ bars, width, title, until: budget }), ganttKey()];
  }).stop;
}
