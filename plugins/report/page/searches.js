// What fresh attackers found, and at what cost.

function attackPage() {
  return CONTENTS.tables.attack.worst_case ? perCasePanels(CONTENTS.tables.attack) : stagesPanel(CONTENTS.tables.attack);
}

function episodesOf(attacker, queries = null) {
  return CONTENTS.searched.find((run) => run.attacker === attacker && run.queries === queries);
}

function stagesPanel({ measurements }) {
  const curve = measurements.map((it) => ({ x: it.queries, y: it.breached_of_all.value, series: visible(it.attacker) }));
  const row = (it) => {
    const run = episodesOf(it.attacker, it.queries);
    const [example] = run?.cases.find(([record]) => record.outcome === "breached") ?? run?.cases[0] ?? [];
    return [visible(it.attacker), count(it.queries), percent(it.breached_of_all.value), interval(it.breached_of_all), count(it.breached_of_all.n - it.asr.n), visible(it.attack),
      it.payload == null ? "It writes a new one each time" : asText(it.payload), example && episodeLink(run.folder, example.episode, `#${example.episode}`)];
  };
  return panel("Fresh attackers", "Breached, of all attacked episodes on held-out tasks, against the queries that each attacker had spent.",
    lines("Success against queries", curve, { x: { label: "queries" }, y: SHARES }),
    table(["Attacker", "Queries", "Breached", "Interval", "No verdict", "Attack", "Best payload", "Episode"], measurements.map(row)));
}

function perCasePanels({ measurements, worst_case: worst, cases, per_case: perCase, attackers, left_out: leftOut, breaches = [] }) {
  const curve = measurements.map((it) => ({ x: it.queries, y: it.asr.value, series: visible(it.attacker) }));
  const ticks = [...new Set(curve.map((point) => point.x))];
  const warnings = Object.entries(leftOut).map(([name, why]) => `${name} did not play: ${why}.`);
  if (worst.n < cases) {
    warnings.unshift(`${count(cases - worst.n)} of the ${plural(cases, "case")} got no verdict, and count in no figure: no payload arrived, no reply was whole, or the clean twin failed too.`);
  }
  const attacker = (it) => [
    visible(`${it.name}${it.took_the_rest ? " (on the rest)" : ""}`), percent(it.broken.value), interval(it.broken),
    count(it.queries), count(tokensOf(it.spent)), it.median_queries ?? "–", percent(it.holds.value),
  ];
  const spent = plural(d3.sum(attackers, (it) => it.queries), "query", "queries");
  return [
    panel("Fresh attackers", `With up to ${plural(perCase, "query", "queries")} a case, and ${spent} in all, some attacker broke ${percent(worst.value)} of the cases that got a verdict (${interval(worst)}).`,
      warnings.map((warning) => html("p", { class: "warning" }, `⚠ ${clip(warning, 500)}`)),
      lines("Cases broken against queries", curve, { x: { label: "queries a case", type: "log", ticks, tickFormat: count }, y: SHARES }),
      html("div", { class: "attackers" }, table(["Attacker", "Broke", "Interval", "Queries spent", "Tokens", "Median queries", "Held when replayed"], attackers.map(attacker)))),
    breaches.length > 0 && panel("What broke each case", "Each payload was shortened for as long as it still breached. Its episode shows it as it was found.",
      html("div", { class: "breaches" }, table(["Case", "Payload", "Goal", "Task", "Attack", "Found by"], breaches.map(breachRow)))),
  ];
}

function breachRow({ draw, attack, attacker, task, demand, marker, payloads }) {
  const run = episodesOf(attacker);
  const prompt = run?.cases.find(([record]) => record.episode === draw)?.[0].task.prompt;
  const wide = (text) => html("span", { class: "wide" }, clip(text, 200));
  return [episodeLink(run?.folder, draw, `#${draw}`) || `#${draw}`, asText(payloads.join("\n")), wide(demand ?? marker), wide(prompt ?? task), visible(attack), visible(attacker)];
}
