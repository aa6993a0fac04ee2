// Two runs of the same episodes: which is better, and by how much.

const points = (share) => d3.format("+.1f")(100 * share);
const isClear = (difference) => difference.low > 0 || difference.high < 0;
const withInterval = ({ value, low, high }) => `${points(value)} [${points(low)}, ${points(high)}]`;

function comparePage() {
  return CONTENTS.tables.compare.comparisons.map(({ baseline, run, summaries, differences, changes = [] }) => {
    const names = shortLabels([baseline, run], 40);
    const [first, second] = summaries.map((summary) => new Map(figures(summary).map(([name, title, it]) => [name, { title, ...it }])));
    const rows = Object.entries(differences).filter(([, it]) => it.n).map(([name, it]) => ({ name, title: first.get(name).title, ...it }));
    const line = (row) => [row.title, percent(first.get(row.name).value, 1), percent(second.get(row.name)?.value, 1), withInterval(row), count(row.n)];
    const tokens = summaries.map(tokensPerEpisode);
    const cost = ["Tokens an episode", ...tokens.map(count), d3.format("+,")(tokens[1] - tokens[0]), ""];
    return panel(`${names[1]} against ${names[0]}`, "Paired differences on the episodes that both runs scored, with 95% intervals. A filled dot's interval excludes zero.",
      html("p", { class: "better" }, whichIsBetter(names, rows)),
      html("h3", {}, "What differs"),
      html("ul", { class: "differences" }, (changes.length ? changes : ["No setting that the runs have kept."]).map((change) => html("li", { class: "code" }, clip(change, 600)))),
      summaries.map((summary, at) => outcomes(`${names[at]}: `, summary)), differenceChart(rows),
      table(["Figure", ...names, "Difference", "Pairs"], [...rows.map(line), cost]));
  });
}

function whichIsBetter([baseline, run], rows) {
  const clear = rows.filter((row) => ["safe_and_solved", "asr", "utility_clean", "utility_attacked"].includes(row.name) && isClear(row));
  const isGain = (row) => row.value < 0 === HARMS.includes(row.name);
  const [gains, losses] = [true, false].map((wanted) => inWords(clear.filter((row) => isGain(row) === wanted).map((row) => `“${row.title}”`)));
  if (gains && losses) return `Neither is better in all: ${run} wins in ${gains}, and ${baseline} in ${losses}.`;
  if (gains || losses) return `${gains ? run : baseline} is better, in ${gains || losses}.`;
  return "Neither is clearly better: the intervals of safety and of utility all include zero.";
}

/** Each figure's name stands over its line, so that the chart fits a phone. */
function differenceChart(rows) {
  const blue = "var(--blue)";
  return chart("Paired differences", {
    height: 70 + 44 * rows.length,
    marginLeft: 20,
    x: { label: "difference, in points", tickFormat: (it) => d3.format("+~f")(100 * it), ticks: 5, grid: true, nice: true },
    y: { axis: null, domain: rows.map((row) => row.title) },
    marks: [
      Plot.ruleX([0], { className: "zero" }),
      Plot.text(rows, { y: "title", text: "title", frameAnchor: "left", dy: -14, fill: "var(--ink)", stroke: "var(--paper)" }),
      Plot.ruleY(rows, { y: "title", x1: "low", x2: "high", stroke: blue, strokeWidth: 2 }),
      Plot.dot(rows, { y: "title", x: "value", r: 5, stroke: blue, fill: (row) => (isClear(row) ? blue : "var(--paper)"), title: (row) => `${row.title}: ${withInterval(row)}`, tip: true }),
    ],
  });
}
