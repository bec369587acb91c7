// @ts-check
// The controls that every widget uses. They are the browser's own, so keyboards, phones and screen readers know them.
import { html } from "./draw.js";

/**
 * A number between `min` and `max`, one of `options` on a slider (`stops`) or in a menu, or else free text.
 * @typedef {{ name: string, label: string, value?: any, min?: number, max?: number, step?: number,
 *   options?: string[], stops?: boolean }} Spec
 * @typedef {{ node: HTMLElement, show: (value: any) => void }} Control
 * @typedef {{ get: (name: string) => any, set: (name: string, value: any) => void, save_changes: () => void,
 *   on: (event: string, listener: () => void) => void }} Model  A widget's traits, as anywidget hands them over.
 * @typedef {{ model: Model, el: HTMLElement }} Place
 */

const MOST_STOPS = 1000; // a number with more values than this gets no slider

/** @type {(spec: Spec, change: (value: any) => void) => Control} It shows nothing that `show` was not given. */
export function control({ label, min = 0, max, step = 1, options, stops }, change) {
  /** @type {(tag: string, attributes: Record<string, unknown>, ...children: Node[]) => HTMLInputElement} */
  const field = (tag, attributes, ...children) => /** @type {HTMLInputElement} */ (html(tag, { "aria-label": label, ...attributes }, ...children));
  /** @type {(parts: HTMLElement[], show: Control["show"]) => Control} */
  const labelled = (parts, show) => ({ node: html("label", { class: "control" }, html("span", {}, label), ...parts), show });

  if (options && !stops) {
    const menu = field("select", {}, ...options.map((name, value) => html("option", { value }, name)));
    menu.onchange = () => change(Number(menu.value));
    return labelled([menu], (value) => (menu.value = value));
  }
  if (!options && max === undefined) {
    const box = field("input", { type: "text", autocomplete: "off", spellcheck: false });
    box.oninput = () => change(box.value);
    return labelled([box], (value) => box.value === value || (box.value = value));
  }

  const most = options ? options.length - 1 : Number(max);
  const slider = field("input", { type: "range", min, max: most, step, autocomplete: "off" });
  const readout = options ? html("span", { class: "readout", "aria-hidden": true }) : undefined;
  const box = field("input", { type: "number", min, max: most, step, autocomplete: "off" });
  let shown = min;
  slider.oninput = () => change(slider.valueAsNumber);
  box.onchange = () => { // on Enter, and on leaving the box. It takes the nearest value that is allowed.
    const typed = Number.isNaN(box.valueAsNumber) ? shown : box.valueAsNumber;
    change(+Math.min(Math.max(Math.round(typed / step) * step, min), most).toFixed(6));
  };
  return labelled(readout ? [slider, readout] : (most - min) / step > MOST_STOPS ? [box] : [slider, box], (value) => {
    shown = slider.value = box.value = value;
    slider.setAttribute("aria-valuetext", options?.[value] ?? value);
    readout?.replaceChildren(options?.[value] ?? "");
  });
}

/** @type {(label: string, press: () => void) => HTMLButtonElement} */
export function button(label, press) {
  const node = /** @type {HTMLButtonElement} */ (html("button", { type: "button" }, label));
  node.onclick = press;
  return node;
}

/**
 * On a published page a widget keeps its state in the page's place in the history, so Back and reloading find it again.
 * @type {(el: HTMLElement) => { before: any, keep: (state: unknown) => void }}
 */
export function memory({ dataset: { place } }) {
  let timer = 0, latest = place && history.state?.[place];
  const write = () => place && history.replaceState({ ...history.state, [place]: latest }, "");
  if (place) addEventListener("hashchange", write); // a link within the page makes a new place
  return {
    before: latest,
    keep(state) {
      latest = state;
      clearTimeout(timer); // browsers limit how often the history may be written
      timer = setTimeout(write, 100);
    },
  };
}

/** @type {(node: HTMLElement, draw: (width: number) => void) => () => void} Returns the way to stop. */
export function onResize(node, draw) {
  let width = 0;
  const observer = new ResizeObserver(() =>
    requestAnimationFrame(() => {
      if (node.clientWidth && node.clientWidth !== width) draw((width = node.clientWidth));
    }),
  );
  observer.observe(node);
  return () => observer.disconnect();
}

/**
 * Fill `el` with the controls in the widget's data, a verdict and a picture, and draw again at every change.
 * `draw` returns the verdict's words, and then the parts of the picture.
 * @type {(place: Place, draw: (values: Record<string, any>, width: number, controls: Record<string, Control>) => [string, ...Node[]])
 *   => { picture: HTMLElement, set: (changes: Record<string, any>) => void, stop: () => void }}
 */
export function keepDrawn({ model, el }, draw) {
  /** @type {Spec[]} */
  const specs = model.get("data").controls, { before, keep } = memory(el);
  const values = { ...Object.fromEntries(specs.map(({ name, value }) => [name, value])), ...before };
  const controls = Object.fromEntries(specs.map((spec) => [spec.name, control(spec, (value) => set({ [spec.name]: value }))]));
  const verdict = html("p", { class: "verdict", role: "status" }), picture = html("div", { class: "picture" });
  let width = 0;

  /** @type {(changes: Record<string, any>) => void} */
  function set(changes) {
    keep(Object.assign(values, changes));
    for (const name in controls) controls[name].show(values[name]);
    if (!width) return;
    const [words, ...parts] = draw(values, width, controls), open = [...picture.querySelectorAll("details")].map((x) => x.open);
    if (verdict.textContent !== words) verdict.textContent = words;
    picture.replaceChildren(...parts);
    picture.querySelectorAll("details").forEach((details, i) => (details.open = open[i]));
  }

  el.classList.add("parl-widget");
  el.append(html("div", { class: "controls" }, ...Object.values(controls).map((x) => x.node)), verdict, picture);
  const stop = onResize(picture, (now) => {
    width = now;
    set({});
  });
  return { picture, set, stop };
}
