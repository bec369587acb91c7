// @ts-check
// The curve of one λ over training, with points to drag.
import { onResize } from "../controls.js";
import { chart, html, svg } from "../draw.js";
import { interpolate, MOST_LAMBDA, MOST_POINTS, parsePoints, writePoints } from "./settings.js";

/** @import { Point } from "./settings.js" */

const REACH = 22; // pixels: a press this near a point takes it
/** @type {Record<string, number[]>} */
const KEYS = { ArrowUp: [0, 0.05], ArrowDown: [0, -0.05], ArrowRight: [0.01, 0], ArrowLeft: [-0.01, 0] };

/**
 * `change` gets the schedule as text. The editor shows only what `show` is given.
 * @type {(name: string, title: string, kind: string, change: (text: string) => void) =>
 *   { node: HTMLElement, show: (text: string, progress: number) => void, stop: () => void }}
 */
export function scheduleEditor(name, title, kind, change) {
  const picture = html("div", { class: "curve" });
  const typed = /** @type {HTMLInputElement} */ (html("input", { type: "text", "aria-label": `points of ${name}`, autocomplete: "off" }));
  /** @type {Point[]} */
  let points = [], /** @type {ReturnType<typeof chart> | undefined} */ axes, /** @type {SVGElement | undefined} */ cursor;
  let shown = "", progress = 0, width = 0, held = -1;

  /** @type {(i: number, at: number, lambda: number) => void} It stays between its neighbours. */
  function move(i, at, lambda) {
    const [earliest, latest] = [points[i - 1]?.[0] ?? 0, points[i + 1]?.[0] ?? 1];
    const point = [Math.min(Math.max(+at.toFixed(2), earliest), latest), Math.min(Math.max(+lambda.toFixed(2), 0), MOST_LAMBDA)];
    change(writePoints(points.with(i, point)));
  }

  /** @type {(i: number) => void} */
  const remove = (i) => void (points.length > 1 && change(writePoints(points.toSpliced(i, 1))));

  function draw() {
    const focused = [...picture.querySelectorAll(".handle")].findIndex((x) => x === document.activeElement);
    const { node, x, y, top, bottom, line } = (axes = chart({
      width, height: 156, title, alt: title, xLabel: "training done, %", xTicks: [0, 25, 50, 75, 100], yTicks: [0, 1, MOST_LAMBDA], right: 16, gap: 8,
    }));
    node.setAttribute("role", "group");
    node.append((cursor = svg("line", { class: "cursor", y1: top, y2: bottom })));
    const whole = [[0, points[0][1]], ...points, [1, interpolate(points, 1)]];
    for (const each of [kind, "reach"]) line(whole.map(([at]) => 100 * at), whole.map(([, lambda]) => lambda), each);
    const handles = points.map(([at, lambda], i) => {
      const words = `${+lambda.toFixed(2)} at ${Math.round(100 * at)}% of training`, centre = { cx: x(100 * at), cy: y(lambda) };
      const handle = svg("g", {
        class: `handle ${kind}`, tabindex: 0, role: "slider", "aria-label": `${name}, point ${i + 1}`,
        "aria-valuemin": 0, "aria-valuemax": MOST_LAMBDA, "aria-valuenow": lambda, "aria-valuetext": words,
      }, svg("circle", { ...centre, r: REACH, class: "reach" }), svg("circle", { ...centre, r: 8 }));
      handle.onkeydown = (event) => {
        if (event.key in KEYS) move(i, at + KEYS[event.key][0], lambda + KEYS[event.key][1]);
        else if (event.key === "Delete" || event.key === "Backspace") remove(i);
        else return;
        event.preventDefault();
        event.stopPropagation(); // the book turns its pages by the arrow keys
      };
      return handle;
    });
    node.append(...handles);
    picture.replaceChildren(node);
    if (focused >= 0) (handles[focused] ?? handles.at(-1)).focus({ preventScroll: true });
    placeCursor();
  }

  function placeCursor() {
    for (const end of ["x1", "x2"]) cursor?.setAttribute(end, String(axes?.x(100 * progress)));
  }

  /** @type {(event: MouseEvent) => { at: number, lambda: number, nearest: number }} `nearest` is −1 if no point is in reach. */
  function pointed({ clientX, clientY }) {
    const { x, y, node } = /** @type {ReturnType<typeof chart>} */ (axes), box = node.getBoundingClientRect();
    const [across, down] = [clientX - box.left, clientY - box.top];
    const distances = points.map(([at, lambda]) => Math.hypot(x(100 * at) - across, y(lambda) - down)), least = Math.min(...distances);
    const lambda = Math.round((20 * (down - y(0))) / (y(1) - y(0))) / 20;
    return { at: (across - x(0)) / (x(100) - x(0)), lambda, nearest: least <= REACH ? distances.indexOf(least) : -1 };
  }

  /** @type {(event: MouseEvent) => number} The point that is in reach, or a new one if the press was on the line. */
  function pointAt(event) {
    const { at, nearest } = pointed(event), onTheLine = event.target instanceof Element && event.target.matches("path.reach");
    if (nearest >= 0 || !onTheLine || points.length >= MOST_POINTS) return nearest;
    const here = Math.min(Math.max(+at.toFixed(2), 0), 1), place = points.filter(([each]) => each <= here).length;
    change(writePoints(points.toSpliced(place, 0, [here, interpolate(points, here)])));
    return place;
  }

  // A finger scrolls the page unless it lands on a point, and adds one only by a tap.
  picture.onpointerdown = (event) => {
    held = event.pointerType === "touch" ? pointed(event).nearest : pointAt(event);
    if (held >= 0) picture.setPointerCapture(event.pointerId);
  };
  picture.addEventListener("touchstart", (event) => held >= 0 && event.preventDefault(), { passive: false });
  picture.onclick = pointAt;
  picture.onpointermove = (event) => {
    const { at, lambda } = pointed(event);
    if (held >= 0) move(held, at, lambda);
  };
  picture.onlostpointercapture = () => (held = -1);
  picture.ondblclick = (event) => pointed(event).nearest >= 0 && remove(pointed(event).nearest);
  typed.onchange = () => {
    change(typed.value);
    typed.value = shown;
  };

  return {
    node: html("div", {}, picture, html("label", { class: "control points" }, html("span", {}, "points"), typed)),
    show(text, now) {
      progress = now;
      if (text === shown) return placeCursor();
      points = parsePoints((typed.value = shown = text));
      if (width) draw();
    },
    stop: onResize(picture, (now) => {
      width = now;
      draw();
    }),
  };
}
