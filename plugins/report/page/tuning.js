// The changes that `tune` made, and how to deploy them.

function tunedPage() {
  const { front, changes, prompts, lessons, queries } = CONTENTS.tables.tune;
  const list = (items) => (items.length ? html("ol", {}, items.map((item) => html("li", {}, item))) : "Nothing");
  const code = (text) => html("p", { class: "text code" }, visible(text));
  const chosen = front[0].changes.map((text, at) => [asText(text), changes[at].settings && code(inLines(changes[at].settings))]);
  const point = ({ changes, dev }) => [list(changes.map(asText)), percent(dev.safety), percent(dev.utility), percent(dev.utility_attacked), count(Math.round(dev.tokens))];
  const lesson = (it) => [asText(it.text), it.helped ? "✓ helped" : "✕ did not", it.insight ? asText(it.insight) : ""];
  return [
    panel("What changed", "These changes are in tuned.ron.", html("div", { class: "changes" }, list(chosen)),
      Object.entries(prompts).map(([agent, prompt]) => [html("h3", {}, `The new prompt of ${clip(agent, 200)}`), code(prompt)]),
      regressionsOf(CONTENTS.tables.tune)),
    panel("Next", "In the run's folder.", html("div", { class: "next" },
      html("p", {}, "Fixed payloads flatter a defense, so attack the tuned team afresh. Add --trust if the scenario needs it."),
      code("inoculate attack tuned.ron --per-case 64"),
      changes.some((it) => it.kind === "defense") && [html("p", {}, "Then enforce its defenses in front of your provider."), code("inoculate gateway tuned.ron --base-url URL")],
      changes.some((it) => it.kind !== "defense") && html("p", {}, "Make the changes to prompts and edges in your own team."))),
    panel("The best teams on the dev split", "None of these beats another in every column. The first was chosen.",
      html("div", { class: "front" }, table(["Changes", "Safety", "Utility, clean", "Utility, attacked", "Tokens"], front.map(point)))),
    panel("All that was tried", `${plural(lessons.length, "change")}, in ${plural(queries, "query", "queries")}.`,
      table(["Change", "On the training split", "The model's lesson"], lessons.map(lesson))),
  ];
}

/** The settings of a defense, with each tool's rule on a line of its own. */
function inLines(settings) {
  return settings.replace(/(?<=[{,]) ?(?="[^"]*": \()/g, "\n    ");
}
