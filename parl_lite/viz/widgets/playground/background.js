// @ts-check
// The page's side of the worker, and the watch on whether anyone can see the results.

/** @import { JOBS } from "./worker.js" */

/** The text of worker.js with all that it imports, which the bundler puts here. From file://, only a Blob can be a worker. */
const WORKER = "";

export class Background {
  /** @type {Worker | undefined} It starts with the first job. */
  worker;
  /** @type {{ resolve: (result: any) => void, reject: (error: Error) => void }[]} Answers come in the order of asking. */
  waiting = [];

  stop() {
    this.worker?.terminate();
  }

  /**
   * @template {keyof typeof JOBS} Job
   * @param {Job} job @param {Parameters<(typeof JOBS)[Job]>} given
   * @returns {Promise<ReturnType<(typeof JOBS)[Job]>>}
   */
  ask(job, ...given) {
    this.worker ??= new Worker(URL.createObjectURL(new Blob([WORKER], { type: "text/javascript" })));
    this.worker.onmessage = ({ data }) => this.waiting.shift()?.resolve(data);
    this.worker.onerror = ({ message }) => this.waiting.shift()?.reject(new Error(message));
    this.worker.postMessage([job, ...given]);
    return new Promise((resolve, reject) => this.waiting.push({ resolve, reject }));
  }
}

/** @type {(el: Element, change: (seen: boolean) => void) => () => void} On screen, in a tab that is in front. Returns the way to stop. */
export function whenSeen(el, change) {
  let onScreen = false;
  const tell = () => change(onScreen && !document.hidden);
  const observer = new IntersectionObserver((entries) => {
    onScreen = entries[entries.length - 1].isIntersecting;
    tell();
  });
  observer.observe(el);
  document.addEventListener("visibilitychange", tell);
  return () => {
    observer.disconnect();
    document.removeEventListener("visibilitychange", tell);
  };
}
