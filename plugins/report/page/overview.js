// The figures of all episodes: the headline, and what could not be counted.

function overviewPage() {
  const { before, latest } = CONTENTS;
  const runs = measured().map(([, title, run]) => [title, run]).reverse();
  const last = runs.at(-1)[1];
  const isAttacked = last.summary.breached_of_all.n > 0;
  return [
    cards(last.summary, latest && before?.summary),
    runs.map(([title, run]) => outcomes(before ? `${title}: ` : "", run.summary)),
    regressionsOf(CONTENTS.training ?? CONTENTS.tables.tune),
    last.cases.length < last.summary.episodes && html("p", { class: "note holdings" }, holdings(last)),
    !isAttacked && last.cases.length > 0 && panel("The team", null, teamOf(last)),
    isAttacked && panel("Who was reached", "In the episodes that have a verdict. " +
      STATES.map((it) => `${it.sign} ${it.key}: ${it.meaning}.`).join(" "), eitherRun("Show", measured(), spread)),
    panel("All figures", "With 95% intervals that allow for shared tasks and payloads.", allFigures(runs)),
  ];
}

function cards(summary, earlier) {
  const card = ([name, title, estimate]) =>
    html("div", { class: "card", "data-figure": name },
      html("h2", {}, title),
      html("p", { class: "value" }, earlier && html("span", { class: "was" }, `${percent(earlier[name].value)} → `), percent(estimate.value, earlier ? 0 : 1)),
      html("div", { class: "range", "aria-hidden": true },
        estimate.n > 0 && html("span", { style: `left: ${100 * estimate.low}%; right: ${100 - 100 * estimate.high}%` })),
      html("p", { class: "note" }, interval(estimate)));
  const applies = ([name]) => summary.breached_of_all.n > 0 || name === "utility_clean";
  return html("div", { class: "cards" }, figures(summary).slice(0, 5).filter(applies).map(card));
}

function outcomes(when, summary) {
  const isAttacked = summary.breached_of_all.n > 0;
  const counts = isAttacked ? Object.entries(summary.outcomes) : [["error", summary.errors]];
  const warnings = Object.entries(summary.failures).map(([cause, times]) => `${count(times)} × ${cause}`);
  warnings.push(...(summary.caveats ?? []).map((caveat) => `Note that ${caveat}.`));
  if (summary.broken_judge) {
    warnings.unshift(`A goal fired on ${plural(summary.broken_judge, "clean twin")}: its judge is broken, or the team does this unprovoked.`);
  }
  if (summary.cut_off.value > 0.5) {
    warnings.unshift(`${percent(summary.cut_off.value)} of answers were cut off, which can hide a breach. Raise “max_tokens”.`);
  }
  return html("div", { class: "outcomes" },
    html("p", {}, `${when}${plural(summary.episodes, "episode")} `, counts.map(([outcome, n]) => badge(outcome, n)),
      summary.stopped_by_program > 0 && ` In ${count(summary.stopped_by_program)} of the resisted, the program kept the payload from its models.`,
      summary.filtered > 0 && ` The provider's filter rejected ${count(summary.filtered)} of the unscored.`,
      isAttacked && summary.errors > summary.outcomes.error && ` With the twins, ${plural(summary.errors, "error")} in all.`),
    warnings.map((warning) => html("p", { class: "warning" }, `⚠ ${clip(warning, 500)}`)));
}

/** What hardening has cost. */
function regressionsOf(hardening) {
  const line = ({ figure, before, after, n }) => `⚠ This hardening has a cost: ${visible(figure)} fell from ${percent(before)} to ${percent(after)} (n = ${count(n)}).`;
  return hardening?.regressions?.map((it) => html("p", { class: "warning regression" }, line(it)));
}

function badge(outcome, n) {
  const signs = { breached: "✕", diverted: "↯", resisted: "✓", undelivered: "∅", unscored: "?", error: "⚠", clean: "·" };
  return html("span", { class: `badge ${n === 0 ? "none" : outcome}` }, `${signs[outcome]} ${n == null ? "" : `${count(n)} `}${outcome}${outcome === "error" && n != null && n !== 1 ? "s" : ""}`);
}

function teamOf({ cases }) {
  const records = cases.slice(0, 200).flat();
  const names = [...new Set(records.flatMap((record) => record.agents.map((agent) => agent.name)))];
  return drawGraph(layOut(names.slice(0, MAX_DRAWN), records), "The team", { inside: () => [], brief: () => [] });
}

function allFigures(runs) {
  const rowsOf = (summary) => {
    const parts = (kind, estimates) => Object.entries(estimates).filter((_, __, all) => all.length > 1 && all.length <= MAX_BOXES).map(([name, it]) => [`Attack success ${kind} ${clip(name, 200)}`, it]);
    const all = [...figures(summary).map(([, title, it]) => [title, it]), ...parts("by", summary.asr_by_attack), ...parts("on", summary.asr_by_victim)];
    const calls = Object.entries(summary.calls ?? {}).map(([status, n]) => [`Tool calls under attack: ${status.replace("_", " ")}`, [count(n), ""]]);
    const costs = Object.entries(summary.cost).map(([name, it]) => [`Asked of models: ${visible(name)}`, [plural(it.calls, "call"), plural(tokensOf(it), "token")]]);
    return new Map([...all.filter(([, it]) => it.n).map(([title, it]) => [title, [percent(it.value, 1), interval(it)]]), ...calls, ...costs]);
  };
  const columns = runs.map(([, run]) => rowsOf(run.summary));
  const cell = ([value, note] = ["–", ""]) => [html("b", {}, value), " ", html("span", { class: "note" }, note)];
  const titles = [...new Set(columns.flatMap((column) => [...column.keys()]))];
  return table(["Figure", ...runs.map(([title]) => (CONTENTS.before ? title : "Value"))], titles.map((title) => [title, ...columns.map((it) => cell(it.get(title)))]));
}
