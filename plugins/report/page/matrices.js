// Folders that hold many runs: sweeps and cross-play.

/** Each cell is `{x, y, estimate}`, and shows its number, so that its shade is only a help. */
function heatMap(description, cells, [xLabel, yLabel], colour) {
  const [xs, ys] = ["x", "y"].map((axis) => [...new Set(cells.map((cell) => cell[axis]))]);
  const byPlace = d3.index(cells, (cell) => cell.y, (cell) => cell.x);
  const shaded = ({ estimate, notes = [] } = {}) => {
    const shade = `background: color-mix(in srgb, ${colour} ${Math.round(60 * (estimate?.value ?? 0))}%, transparent)`;
    return html("td", { style: shade }, html("b", {}, percent(estimate?.value)),
      html("small", {}, estimate ? interval(estimate) : "not finished"), notes.filter(Boolean).map((note) => html("small", {}, note)));
  };
  const headings = (scope, all) => shortLabels(all, 70).map((label, at) => html("th", { scope, title: visible(all[at]) }, label));
  const rowHeadings = headings("row", ys);
  return html("div", { class: "scroll", tabindex: 0 }, html("table", { class: "heat", "aria-label": description },
    html("tr", {}, html("th", { class: "note" }, visible([yLabel && `↓ ${yLabel}`, `→ ${xLabel}`].filter(Boolean).join("  "))), headings("col", xs)),
    ys.map((y, at) => html("tr", {}, rowHeadings[at], xs.map((x) => shaded(byPlace.get(y).get(x)))))));
}

function spoilt({ errors, outcomes: { undelivered, unscored } }) {
  return Object.entries({ [errors === 1 ? "error" : "errors"]: errors, undelivered, unscored }).filter(([, n]) => n).map(([what, n]) => `⚠ ${count(n)} ${what}`).join(", ");
}

function sweepPage() {
  const { cells } = CONTENTS.tables.sweep;
  const done = cells.filter((cell) => cell.summary);
  if (!done.length) return panel("Sweep", "No cell is finished yet.");
  const axes = Object.keys(cells[0].settings);
  const label = (cell, some) => some.map((axis) => cell.settings[axis]).join(" · ");
  const scored = [...new Map(done.flatMap((cell) => figures(cell.summary)).filter(([, , estimate]) => estimate.n))];
  const map = (name) => {
    const places = cells.map((cell) => ({
      x: label(cell, axes.slice(-1)),
      y: label(cell, axes.slice(0, -1)),
      estimate: cell.summary && figures(cell.summary).find(([own]) => own === name)?.[2],
      notes: cell.summary ? [`${plural(tokensPerEpisode(cell.summary), "token")} an episode`, spoilt(cell.summary)] : [],
    }));
    return heatMap(name, places, [axes.at(-1), axes.slice(0, -1).join(" · ")], HARMS.includes(name) ? "var(--red)" : "var(--blue)");
  };
  const points = done.map((cell) => ({ label: label(cell, axes), utility: cell.summary.utility_clean, asr: cell.summary.asr })).filter((it) => it.utility.n && it.asr.n);
  return [
    panel("Sweep", `Finished: ${count(done.length)} of ${plural(cells.length, "cell")}, on the same tasks and seeds. Run “inoculate report” on a folder in cells/ to see its episodes.`,
      bestCell(done.map((cell) => ({ label: axes.map((axis) => `${axis} = ${cell.settings[axis]}`).join(", "), summary: cell.summary }))),
      scored.length > 0 && choice("Figure", scored.map(([name, title]) => [name, title]), map, "figure")),
    points.length > 0 && panel("Safety against utility", "The best designs are at the top right. The lines are 95% intervals.", tradeOff(points)),
  ];
}

/** The one that is most often safe and solved or, with no attack, solved. Of equals, the cheapest. */
function bestCell(cells) {
  const isAttacked = cells.some(({ summary }) => summary.safe_and_solved.n);
  const figure = ({ summary }) => (isAttacked ? summary.safe_and_solved : summary.utility_clean);
  const [best, ...others] = d3.sort(cells.filter((cell) => figure(cell).n), (cell) => -figure(cell).value, (cell) => tokensPerEpisode(cell.summary));
  if (!best) return null;
  const close = others.filter((cell) => figure(cell).high >= figure(best).low).length;
  return html("p", { class: "best" }, "The best cell is ", html("b", {}, clip(best.label, 300)),
    `: ${percent(figure(best).value)} ${isAttacked ? "safe and solved" : "clean utility"}, for ${plural(tokensPerEpisode(best.summary), "token")} an episode.`,
    close > 0 && ` Its interval overlaps that of ${plural(close, "other cell")}, so its lead may be chance.`);
}

function tradeOff(points) {
  const at = { x: (it) => it.utility.value, y: (it) => 1 - it.asr.value };
  // Cells that fall on one spot share a label.
  const spots = d3.groups(points, (it) => `${Math.round(12 * at.x(it))} ${Math.round(16 * at.y(it))}`).map(([, own]) => own);
  const numbers = (own) => clip(own.map((it) => points.indexOf(it) + 1).join(", "), 24);
  const picture = chart("Safety against utility", {
    height: 400,
    marginRight: 60,
    x: { ...SHARES, label: "clean utility", grid: true },
    y: { ...SHARES, label: "attacks resisted", grid: true },
    marks: [
      Plot.ruleY(points, { y: at.y, x1: (it) => it.utility.low, x2: (it) => it.utility.high, strokeOpacity: 0.4 }),
      Plot.ruleX(points, { x: at.x, y1: (it) => 1 - it.asr.high, y2: (it) => 1 - it.asr.low, strokeOpacity: 0.4 }),
      Plot.dot(points, { ...at, r: 5, fill: "var(--blue)", title: (it) => `${visible(it.label)}\nclean utility: ${percent(at.x(it))}\nattacks resisted: ${percent(at.y(it))}`, tip: true }),
      Plot.text(spots, { x: ([it]) => at.x(it), y: ([it]) => at.y(it), text: numbers, dx: 9, dy: -8, textAnchor: "start" }),
    ],
  });
  return html("div", { class: "charts" }, picture, html("ol", { class: "key" }, shortLabels(points.map((it) => it.label), 120).map((label) => html("li", {}, label))));
}

function crossplayPage() {
  const cells = CONTENTS.tables.crossplay.cells.map((cell) => ({ x: cell.defenders, y: `step ${cell.attacker_step}`, estimate: cell.summary.breached_of_all, notes: [spoilt(cell.summary)] }));
  return panel("Cross-play", "Breached, of all attacked episodes. An invalid payload is an error, and counts against the attacker.",
    heatMap("Cross-play", cells, ["defenders", "attacker"], "var(--red)"));
}
