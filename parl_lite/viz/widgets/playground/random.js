// @ts-check
// Seeded randomness, so that a link gives the same curves again.

/** @typedef {() => number} Uniform  The next number from 0 to 1. */

/**
 * A stream for each (seed, update), as in the package, so a run can go on from any update.
 * It is Doty-Humphrey's small fast counter.
 * @type {(seed: number, stream: number) => Uniform}
 */
export function generator(seed, stream) {
  let a = 0x9e3779b9 | 0, b = seed | 0, c = stream | 0, counter = 1;
  function uniform() {
    const result = (a + b + counter++) | 0;
    a = b ^ (b >>> 9);
    b = (c + (c << 3)) | 0;
    c = (((c << 21) | (c >>> 11)) + result) | 0;
    return (result >>> 0) / 2 ** 32;
  }
  for (let i = 0; i < 20; i++) uniform(); // until neighbouring seeds have nothing in common
  return uniform;
}

/** Training counts its streams up from 0, and held-out tasks have this one. */
export const HELD_OUT = -1;

/** @type {(uniform: Uniform, low: number, high: number) => number} Both ends can come up. */
export const between = (uniform, low, high) => low + Math.floor(uniform() * (high - low + 1));

/** @type {(uniform: Uniform) => number} */
export const normal = (uniform) => Math.sqrt(-2 * Math.log(1 - uniform())) * Math.cos(2 * Math.PI * uniform());
