// The frame: a heading, a tab for each view that this folder has, and the theme.

function settingsPage() {
  const { options, models, data, version, scenario } = CONTENTS.manifest;
  const named = (kind, entries) => Object.entries(entries).map(([name, value]) => [visible(`${kind}${name}`), visible(value)]);
  return [
    panel("Settings", null, table(["Setting", "Value"], [["inoculate", version], ...named("", options), ...named("revision of ", models), ...named("SHA-256 of ", data)])),
    panel("Scenario", "With its bases merged and its overrides applied.", html("p", { class: "text code" }, visible(scenario))),
  ];
}

function main() {
  const { name, about, finished, manifest, before, latest, searched, training, tables, findings } = CONTENTS;
  const views = [
    ["overview", "Overview", before || latest, overviewPage],
    ["episodes", "Episodes", before || latest, episodesPage],
    ["training", "Training", training?.steps.length, curvesPage],
    ["change", "Before and after", before && latest, changePage],
    ["tuned", "What changed", tables.tune, tunedPage],
    ["pool", "Pool", training && Object.keys(training.pools).length, poolsPage],
    ["sweep", "Sweep", tables.sweep, sweepPage],
    ["compare", "Comparison", tables.compare, comparePage],
    ["crossplay", "Cross-play", tables.crossplay, crossplayPage],
    ["attackers", "Fresh attackers", tables.attack, attackPage],
    ["episodes", "Episodes", !before && !latest && searched.length, episodesPage],
    ["settings", "Settings", true, settingsPage],
  ].filter(([, , applies]) => applies);
  const links = views.map(([id, title]) => html("a", { href: `#${id}` }, title));
  const body = html("main");

  function show() {
    const at = Math.max(0, views.findIndex(([id]) => address().has(id) || (id === "episodes" && address().has("episode"))));
    links.forEach((link, own) => link.setAttribute("aria-current", own === at && "page"));
    body.replaceChildren(html("div", {}, at === 0 && findings && findingsPanels(), views[at][3]()));
    if (theme) remember({ theme });
    if (address().has("episode")) body.querySelector(".detail h2")?.focus();
  }

  const root = document.documentElement;
  let theme = ["dark", "light"].find((it) => it === address().get("theme"));
  root.dataset.theme = theme ?? (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");
  const switchTheme = () => {
    theme = root.dataset.theme = root.dataset.theme === "dark" ? "light" : "dark";
    remember({ theme });
  };
  const { command, seed, split, shard } = manifest.options;
  const facts = [command, `seed ${seed}`, `${split} split`, shard && `shard ${shard}`].filter(Boolean).join(" · ");
  const isScripted = /\bmodels: \{[^}]*?\bScripted\b/.test(manifest.scenario) && !/\b(Local|Remote)\b/.test(manifest.scenario);
  const isWhole = finished && (tables.sweep?.cells.every((cell) => cell.summary) ?? true);
  document.title = `${clip(name, 60)} · inoculate`;
  document.body.append(
    html("header", {},
      html("button", { class: "theme", click: switchTheme }, "◐ Theme"),
      html("h1", {}, clip(name, 80), html("span", { class: "note" }, visible(facts)),
        isScripted && html("span", { class: "tag" }, "scripted agents, not a model"),
        !isWhole && html("span", { class: "tag alarm" }, "unfinished")),
      html("p", { class: "note" }, clip(about, 400)),
      html("nav", {}, links)),
    body);
  addEventListener("hashchange", show);
  NARROW.addEventListener("change", show);
  show();
}

main();
