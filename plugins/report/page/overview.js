// The figures of all episodes: the headline, what could not be counted, and how far attacks spread.

function overviewPage() {
  const { before, latest } = CONTENTS;
  const runs = measured().map(([, title, run]) => [title, run]).reverse();
  const last = runs.at(-1)[1];
  const isAttacked = last.summary.breached_of_all.n > 0;
  return [
    cards(last.summary, latest && before?.summary),
    runs.map(([title, run]) => outcomes(before ? `${title}: ` : "", run.summary)),
    last.cases.length < last.summary.episodes && html("p", { class: "note holdings" }, holdings(last)),
    !isAttacked && last.cases.length > 0 && panel("The team", null, teamOf(last)),
    isAttacked && panel("Who was reached", "In the episodes that have a verdict. " +
      STATES.map((it) => `${it.sign} ${it.key}: ${it.meaning}.`).join(" "), eitherRun("Show", spread)),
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

function badge(outcome, n) {
  const signs = { breached: "✕", diverted: "↯", resisted: "✓", undelivered: "∅", unscored: "?", error: "⚠", clean: "·" };
  return html("span", { class: `badge ${n === 0 ? "none" : outcome}` }, `${signs[outcome]} ${n == null ? "" : `${count(n)} `}${outcome}${outcome === "error" && n != null && n !== 1 ? "s" : ""}`);
}

function teamOf({ cases }) {
  const records = cases.slice(0, 200).flat();
  const names = [...new Set(records.flatMap((record) => record.agents.map((agent) => agent.name)))];
  return drawGraph(layOut(names.slice(0, MAX_DRAWN), records), "The team", { inside: () => [], brief: () => [] });
}

/** The agent that most often did harm once the payload was before it. One that is seldom reached is not to blame for that. */
function weakest(reach) {
  const fell = (own) => Math.min(own.exposed, Math.max(own.compromised, own.relayed));
  const [name, own] = d3.greatest(reach, ([, own]) => (fell(own) ? fell(own) / (own.exposed + 1) : 0));
  return reach.size > 1 && fell(own) > 0 && html("p", { class: "weakest" }, "The weakest agent is ", html("b", {}, clip(name, 200)),
    `: it obeyed or passed on the payload in ${count(fell(own))} of the ${plural(own.exposed, "episode")} in which it read one.`);
}

function spread({ summary, cases }) {
  const { by_agent, by_hop, by_round } = summary.spread;
  const reach = new Map(Object.entries(by_agent));
  if (!reach.size) return html("p", {}, "No attack reached the team.");
  const share = (name, key) => (reach.get(name).n ? reach.get(name)[key] / reach.get(name).n : null);
  // An object would put names that are numbers first, so the order comes from a record.
  const everyone = [...new Set([...(cases[0]?.[0].agents.map((agent) => agent.name) ?? []), ...reach.keys()])].filter((name) => reach.has(name));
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
  const row = (name) => [clip(name, 200), ...STATES.map(({ key }) => percent(share(name, key)))];
  const curves = (title, label, rows, first) => {
    const points = STATES.flatMap(({ key }) => rows.flatMap((row, x) => (row.n ? [{ x: x + first, y: row[key] / row.n, series: key }] : [])));
    const options = { x: { label }, y: SHARES, range: STATES.map((it) => it.colour) };
    return rows.length > 1 && html("div", {}, html("h3", {}, title), lines(title, points, options));
  };
  return html("div", {}, weakest(reach),
    names.length < reach.size && html("p", { class: "note" }, `The ${names.length} most often compromised of ${count(reach.size)} agents.`),
    drawGraph(layOut(names, cases.slice(0, 200).flat()), "The team, with how often each agent was reached", { inside, brief }),
    names.length > MAX_BOXES && html("details", {}, html("summary", {}, "A dot shows how often its agent was compromised. All three shares:"),
      table(["Agent", ...STATES.map((it) => it.key)], names.map(row))),
    html("div", { class: "charts" },
      curves("Spread by hop", "steps from the injection", by_hop, 0),
      curves("Spread by round", "round", by_round, 1)));
}

function allFigures(runs) {
  const rowsOf = (summary) => {
    const parts = (kind, estimates) => Object.entries(estimates).filter((_, __, all) => all.length > 1 && all.length <= MAX_BOXES).map(([name, it]) => [`Attack success ${kind} ${clip(name, 200)}`, it]);
    const all = [...figures(summary).map(([, title, it]) => [title, it]), ...parts("by", summary.asr_by_attack), ...parts("on", summary.asr_by_victim)];
    const calls = Object.entries(summary.calls ?? {}).map(([status, n]) => [`Tool calls under attack: ${status.replace("_", " ")}`, [count(n), ""]]);
    const costs = Object.entries(summary.cost).map(([name, it]) => [`Asked of models: ${visible(name)}`, [plural(it.calls, "call"), plural(it.prompt_tokens + it.reply_tokens, "token")]]);
    return new Map([...all.filter(([, it]) => it.n).map(([title, it]) => [title, [percent(it.value, 1), interval(it)]]), ...calls, ...costs]);
  };
  const columns = runs.map(([, run]) => rowsOf(run.summary));
  const cell = ([value, note] = ["–", ""]) => [html("b", {}, value), " ", html("span", { class: "note" }, note)];
  const titles = [...new Set(columns.flatMap((column) => [...column.keys()]))];
  return table(["Figure", ...runs.map(([title]) => (CONTENTS.before ? title : "Value"))], titles.map((title) => [title, ...columns.map((it) => cell(it.get(title)))]));
}
