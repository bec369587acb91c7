// @ts-check
// On a published page there is no Jupyter. This gives a view what anywidget would: its element, and its data.

/** @import { Place } from "./controls.js" */

/** @type {(name: string, render: (place: Place) => unknown) => void} */
export function mount(name, render) {
  document.querySelectorAll(`[data-view="${name}"]`).forEach((node, number) => {
    const el = /** @type {HTMLElement} */ (node), traits = { data: JSON.parse(el.querySelector("script")?.textContent ?? "") };
    el.dataset.place = `${name} ${number}`;
    render({ el, model: { get: (trait) => Reflect.get(traits, trait), set() {}, save_changes() {}, on() {} } });
  });
}
