// How far attacks got: the weakest agents, and who was reached, by hop and by round.

/** The agents that most often did harm once the payload was before them. One that is seldom reached is not to blame for that. */
function weakest(reach) {
  const fell = (own) => Math.min(own.exposed, Math.max(own.compromised, own.relayed));
  const [, worst] = d3.greatest(reach, ([, own]) => fell(own) / (own.exposed + 1));
  if (reach.size < 2 || !fell(worst)) return null;
  const tied = [...reach].filter(([, own]) => own.exposed > 0 && fell(own) * worst.exposed >= fell(worst) * own.exposed);
  const named = tied.slice(0, MAX_BOXES).map(([name, own], at) => [at > 0 && ", ", html("b", {}, clip(name, 200)), ` (${count(fell(own))} of ${count(own.exposed)})`]);
  return html("p", { class: "weakest" }, tied.length > 1 ? `${count(tied.length)} agents tie as the weakest: ` : "The weakest agent is ", named, tied.length > MAX_BOXES && " and others",
    ". That counts the episodes in which an agent obeyed or passed on a payload, of those in which it read one.");
}

/** Those reached within each number of hops, of all agents, so that the ones that were never reached count too. */
function withinHops({ by_agent, by_hop }) {
  const n = d3.sum(Object.values(by_agent), (own) => own.n);
  return by_hop.map((_, hop) => ({ n, ...Object.fromEntries(STATES.map(({ key }) => [key, d3.sum(by_hop.slice(0, hop + 1), (own) => own[key])])) }));
}

function spread({ summary, cases }) {
  const { by_agent, by_round } = summary.spread;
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
      curves("Share of all agents, by hop", "hops from the injection", withinHops(summary.spread), 0),
      curves("Share of all agents, by round", "round", by_round, 1)));
}
