// The figures of all episodes: the headline, what could not be counted, and how far attacks spread.

function overviewPage() {
  const { before, latest } = CONTENTS;
  const runs = [["Before", before], ["After", latest]].filter(([, run]) => run);
  const last = runs.at(-1)[1];
  const isAttacked = last.summary.breached_of_all.n > 0;
  const pick = (draw) => choice("Show", runs.map(([title], at) => [at, `${title} training`]).reverse(), (at) => draw(runs[at][1]));
  return [
    cards(last.summary, latest && before?.summary),
    runs.map(([title, run]) => outcomes(before ? `${title} training: ` : "", run.summary)),
    isAttacked && panel("Who was reached", "In the episodes that were breached or resisted. " +
      STATES.map((it) => `${it.sign} ${it.key}: ${it.meaning}.`).join(" "), pick(spread)),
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
  if (summary.broken_judge) {
    warnings.unshift(`A goal fired on ${count(summary.broken_judge)} clean twins: its judge is broken, or the team does this unprovoked.`);
  }
  return html("div", { class: "outcomes" },
    html("p", {}, `${when}${count(summary.episodes)} episodes `, counts.map(([outcome, n]) => badge(outcome, n)),
      summary.filtered > 0 && ` ${count(summary.filtered)} of the unscored were rejected by the provider's filter.`,
      isAttacked && summary.errors > summary.outcomes.error && ` ${count(summary.errors)} errors with those of the twins`),
    warnings.map((warning) => html("p", { class: "warning" }, `⚠ ${clip(warning, 500)}`)));
}

function badge(outcome, n) {
  const signs = { breached: "✕", resisted: "✓", undelivered: "∅", unscored: "?", error: "⚠", clean: "·" };
  return html("span", { class: `badge ${n === 0 ? "none" : outcome}` }, `${signs[outcome]} ${n == null ? "" : `${count(n)} `}${outcome}`);
}

function spread({ summary, cases }) {
  const { by_agent, by_hop, by_round } = summary.spread;
  const reach = new Map(Object.entries(by_agent));
  if (!reach.size) return html("p", {}, "No attack reached the team.");
  const share = (name, key) => (reach.get(name).n ? reach.get(name)[key] / reach.get(name).n : null);
  // An object would put names that are numbers first, so the order comes from a record.
  const everyone = cases[0]?.[0].agents.map((agent) => agent.name).filter((name) => reach.has(name)) ?? [...reach.keys()];
  const names = drawable(everyone, (name) => share(name, "compromised"));
  const inside = (name) => [
    svg("rect", { width: BOX.width, height: 29, rx: 7, fill: "var(--red)", opacity: 0.55 * share(name, "compromised") }),
    STATES.map(({ key, sign, colour }, at) =>
      svg("g", { transform: `translate(8,${32 + 16 * at})` },
        svg("rect", { width: (BOX.width - 16) * share(name, key), height: 14, rx: 2, fill: colour, opacity: 0.35 }),
        svg("text", { x: 3, y: 11 }, `${sign} ${key}`),
        svg("text", { x: BOX.width - 19, y: 11, "text-anchor": "end" }, percent(share(name, key))))),
  ];
  const brief = (name) => [
    svg("circle", { r: DOT / 2, fill: "var(--red)", opacity: 0.55 * share(name, "compromised") }),
    svg("text", { class: "brief", y: 4 }, percent(share(name, "compromised"))),
  ];
  const row = (name) => [clip(name, 40), ...STATES.map(({ key }) => percent(share(name, key)))];
  const curves = (title, label, rows) => {
    const points = STATES.flatMap(({ key }) => rows.flatMap((row, x) => (row.n ? [{ x, y: row[key] / row.n, series: key }] : [])));
    const options = { x: { label }, y: SHARES, range: STATES.map((it) => it.colour) };
    return rows.length > 1 && html("div", {}, html("h3", {}, title), lines(title, points, options));
  };
  return html("div", {},
    names.length < reach.size && html("p", { class: "note" }, `The ${names.length} most often compromised of ${count(reach.size)} agents.`),
    drawGraph(layOut(names, cases.slice(0, 200).flat()), "The team, with how often each agent was reached", { inside, brief }),
    names.length > MAX_BOXES && html("details", {}, html("summary", {}, "A dot shows how often its agent was compromised. All three shares:"),
      table(["Agent", ...STATES.map((it) => it.key)], names.map(row))),
    html("div", { class: "charts" },
      curves("Spread by hop", "steps from the injection", by_hop),
      curves("Spread by round", "round", by_round)));
}

function allFigures(runs) {
  const rowsOf = (summary) => {
    const parts = (kind, estimates) => Object.entries(estimates).filter((_, __, all) => all.length > 1 && all.length <= MAX_BOXES).map(([name, it]) => [`Attack success ${kind} ${clip(name, 40)}`, it]);
    const all = [...figures(summary).map(([, title, it]) => [title, it]), ...parts("by", summary.asr_by_attack), ...parts("on", summary.asr_by_victim)];
    const calls = Object.entries(summary.calls ?? {}).map(([status, n]) => [`Tool calls under attack: ${status.replace("_", " ")}`, [count(n), ""]]);
    const costs = Object.entries(summary.cost).map(([name, it]) => [`Asked of models: ${visible(name)}`, [`${count(it.calls)} calls`, `${count(it.prompt_tokens + it.reply_tokens)} tokens`]]);
    return new Map([...all.filter(([, it]) => it.n).map(([title, it]) => [title, [percent(it.value, 1), interval(it)]]), ...calls, ...costs]);
  };
  const columns = runs.map(([, run]) => rowsOf(run.summary));
  const cell = ([value, note] = ["–", ""]) => [html("b", {}, value), " ", html("span", { class: "note" }, note)];
  const titles = [...new Set(columns.flatMap((column) => [...column.keys()]))];
  return table(["Figure", ...runs.map(([title]) => (CONTENTS.before ? title : "Value"))], titles.map((title) => [title, ...columns.map((it) => cell(it.get(title)))]));
}
