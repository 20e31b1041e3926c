// `cargo xtask lint` installs these packages, and runs ESLint.
const js = require("@eslint/js");
const globals = require("globals");

module.exports = [
  { ignores: ["target/", "gpu-bundle/", "**/vendor/"] },
  js.configs.recommended,
  { files: ["**/*.cjs"], languageOptions: { globals: globals.node } },
  { files: ["crates/export/src/html/script/*.js"], languageOptions: { globals: { ...globals.browser, uPlot: "readonly" } } },
];
