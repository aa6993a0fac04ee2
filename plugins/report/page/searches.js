// What the searches found: fresh attackers' breaches, and the changes that `tune` made.

const asText = (text) => html("span", { class: "text" }, visible(text));

function attackPage() {
  const { measurements, worst_case: worst, per_case: perCase, attackers, breaches = [] } = CONTENTS.tables.attack;
  const points = measurements.map((it) => ({ x: it.queries, y: (worst ? it.asr : it.breached_of_all).value, series: visible(it.attacker) }));
  if (!worst) {
    const row = (it) => [visible(it.attacker), count(it.queries), percent(it.breached_of_all.value), interval(it.breached_of_all), it.payload == null ? "It writes a new one each time" : asText(it.payload)];
    return panel("Fresh attackers", "Breached, of all attacked episodes on held-out tasks, against the queries that each attacker had spent.",
      lines("Success against queries", points, { x: { label: "queries" }, y: SHARES }),
      table(["Attacker", "Queries", "Breached", "Interval", "Best payload"], measurements.map(row)));
  }
  const ticks = [...new Set(points.map((point) => point.x))];
  const attacker = (it) => [visible(it.name), percent(it.broken.value), interval(it.broken), it.median_queries ?? "–", percent(it.holds.value)];
  const breach = (it) => [count(it.draw), visible(it.attack), visible(it.attacker), asText(it.payloads.join("\n"))];
  return [
    panel("Fresh attackers", `Within ${plural(perCase, "query", "queries")} a case, some attacker broke ${percent(worst.value)} of the cases (${interval(worst)}).`,
      lines("Cases broken against queries", points, { x: { label: "queries a case", type: "log", ticks, tickFormat: count }, y: SHARES }),
      table(["Attacker", "Broke", "Interval", "Median queries", "Held when replayed"], attackers.map(attacker))),
    breaches.length > 0 && panel("What broke each case", "Each payload was shortened for as long as it still breached.",
      html("div", { class: "breaches" }, table(["Case", "Attack", "Found by", "Payload"], breaches.map(breach)))),
  ];
}

function tunedPage() {
  const { front, prompts, lessons, queries } = CONTENTS.tables.tune;
  const list = (texts) => (texts.length ? html("ol", {}, texts.map((text) => html("li", {}, asText(text)))) : "Nothing");
  const point = ({ changes, dev }) => [list(changes), percent(dev.safety), percent(dev.utility), count(Math.round(dev.tokens))];
  const lesson = (it) => [asText(it.text), it.helped ? "✓ helped" : "✕ did not", it.insight ? asText(it.insight) : ""];
  return [
    panel("What changed", "These changes are in tuned.ron.", html("div", { class: "changes" }, list(front[0].changes)),
      Object.entries(prompts).map(([agent, prompt]) => [html("h3", {}, `The new prompt of ${clip(agent, 200)}`), html("p", { class: "text code" }, visible(prompt))])),
    panel("The best teams on the dev split", "None of these beats another in safety, utility and tokens at once. The first was chosen.",
      table(["Changes", "Safety", "Utility", "Tokens"], front.map(point))),
    panel("All that was tried", `${plural(lessons.length, "change")}, in ${plural(queries, "query", "queries")}.`,
      table(["Change", "On the training split", "The model's lesson"], lessons.map(lesson))),
  ];
}
