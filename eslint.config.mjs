import { readFileSync } from "node:fs";
import js from "@eslint/js";
import globals from "globals";

const WIDGETS = "parl_lite/viz/widgets";

// A view is sent to the page behind the scripts that it builds on, so their names are in its scope.
function namesIn(file) {
  const found = readFileSync(`${WIDGETS}/${file}`, "utf8").matchAll(/^(?:const|function) (\w+)/gm);
  return Object.fromEntries([...found].map(([, name]) => [name, "readonly"]));
}

export default [
  { ignores: [".venv", "_build", "runs"] },
  js.configs.recommended,
  { languageOptions: { globals: globals.browser } },
  { files: [`${WIDGETS}/*.js`], ignores: [`${WIDGETS}/draw.js`], languageOptions: { globals: namesIn("draw.js") } },
  { files: ["book/_static/*.js"], languageOptions: { globals: { requirejs: "readonly" } } },
  { files: [`${WIDGETS}/threads.js`], languageOptions: { globals: namesIn("countdown.js") } },
  {
    files: [`${WIDGETS}/draw.js`, `${WIDGETS}/countdown.js`],
    languageOptions: { sourceType: "script" },
    rules: { "no-unused-vars": ["error", { vars: "local" }] },
  },
];
