// The overview and the theme, and putting the page together.
/* global byId, data, element, note, plots, showRoofline, showTables, showTimeline */

function showOverview({ overview: { command, gpus, figures, warnings, findings } }) {
  document.title = `gputrace: ${command}`;
  byId("command").textContent = command;
  byId("gpus").textContent = gpus.length > 0 ? `on ${gpus.join(" and ")}` : "";
  byId("warnings").append(...warnings.map((warning) => element("li", {}, warning)));
  const figure = ([name, value]) => element("div", {}, element("dt", {}, name), element("dd", {}, value));
  byId("figures").append(...figures.map(figure));
  const finding = ({ heading, evidence, cure }) =>
    element("li", {}, element("strong", {}, heading), `: ${evidence}. `, element("em", {}, `${cure}.`));
  if (findings.length > 0) byId("findings").append(...findings.map(finding));
  else byId("findings").replaceWith(note("None."));
}

function setTheme(isDark) {
  document.documentElement.classList.toggle("dark", isDark);
  for (const each of plots) each.redraw(false, true);
}

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
prefersDark.onchange = () => setTheme(prefersDark.matches);
byId("theme").onclick = () => setTheme(!document.documentElement.classList.contains("dark"));
setTheme(prefersDark.matches);
for (const show of [showOverview, showTables, showTimeline, showRoofline]) show(data);
