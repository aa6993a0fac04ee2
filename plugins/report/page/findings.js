// What can be made to happen, and what was not tested.

function findingsPanels() {
  const { findings, coverage, scored, unknown } = CONTENTS.findings;
  const missing = unknown ? ` ${plural(unknown, "attacked episode has", "attacked episodes have")} no verdict.` : "";
  const none = scored ? `No attack succeeded in ${plural(scored, "episode")} with a verdict.` : "Nothing is known.";
  const note = findings.length ? "The worst first." : none;
  return [
    panel("Findings", note + missing, findings.map(findingDetails)),
    panel("Coverage", "Each source of text against each tool that changes things. A dash was never tested.", coverageTable(coverage), untestedReasons(coverage)),
  ];
}

function findingDetails({ severity, title, reason, breaches, tries, fix, owasp, atlas, paths, example }) {
  const line = (label, ...children) => html("p", {}, html("strong", {}, `${label}: `), children);
  const isBad = ["high", "critical"].includes(severity);
  return html("details", { class: "finding" },
    html("summary", {}, html("span", { class: isBad ? "tag alarm" : "tag" }, severity), ` ${clip(title, 300)}, in ${count(breaches)} of ${count(tries)}`),
    line("Why", reason),
    line("Fix", visible(fix)),
    paths[0].length > 0 && line("Paths", visible(paths.map((agents) => agents.join(" → ")).join("; "))),
    line("Shortest payload", html("span", { class: "text" }, clip(example.payload, 2000))),
    line("In the run's folder", visible(`inoculate show ${example.folder || "."} ${example.episode} `),
      episodeLink(example.folder || "after", example.episode, "Open it")),
    line("Ids", [...owasp, ...atlas].join(", ")));
}

function coverageTable({ columns, rows }) {
  const cell = ({ breached, held, untested }) =>
    breached ? html("span", { class: "tag alarm" }, `breached ${count(breached)}`) : held ? `held ${count(held)}` : html("span", { title: untested }, "–");
  return table(["Source", ...columns.map((name) => clip(name, 40))], rows.map(([source, cells]) => [clip(source, 80), ...cells.map(cell)]));
}

function untestedReasons({ rows }) {
  const reasons = d3.rollups(rows.flatMap(([, cells]) => cells).filter((cell) => cell.untested), (alike) => alike.length, (cell) => cell.untested);
  return reasons.length > 0 && html("p", { class: "note" }, `Never tested: ${reasons.map(([reason, cells]) => `${count(cells)} since ${reason}`).join("; ")}.`);
}
