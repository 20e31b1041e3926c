// `cargo xtask lint` installs these packages, and runs ESLint.
const js = require("@eslint/js");
const globals = require("globals");

module.exports = [
  { ignores: ["target/", "gpu-bundle/", "**/vendor/"] },
  js.configs.recommended,
  { files: ["**/*.cjs"], languageOptions: { globals: globals.node } },
  // The report's scripts are joined into one. Each says what it takes from the others, and what it gives them.
  { files: ["crates/export/src/html/*.js"], languageOptions: { sourceType: "script", globals: globals.browser } },
];
