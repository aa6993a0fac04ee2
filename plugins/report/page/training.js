// A training run: its curves, what it changed in single episodes, and how its pools bred.

function curvesPage() {
  const { steps, checks, seconds, kept_step: kept } = CONTENTS.training;
  const keptMark = kept == null ? [] : [Plot.ruleX([kept], { strokeDasharray: "4 3", className: "kept" })];
  const curve = (title, points, y) => {
    const options = { x: { label: "step" }, y, dots: points.length < 75, marks: keptMark };
    return points.some((point) => (y === SHARES ? point.y != null : point.y)) && html("div", {}, html("h3", {}, title), lines(title, points, options));
  };
  const rates = Object.entries({ safe_and_solved: "safe and solved", asr: "attack success", utility: "task score" })
    .flatMap(([key, series]) => steps.map((step) => ({ x: step.step, y: step[key], series })));
  const onDev = Object.entries({ safe_and_solved: "safe and solved", asr: "attack success", utility_clean: "clean utility" })
    .flatMap(([key, series]) => checks.map(([step, summary]) => ({ x: step, y: summary[key].value, series })));
  const sides = d3.sort(new Set(steps.flatMap((step) => Object.keys(step.sides)))).reverse();
  // With no gradient nothing was computed, and these are stored as 0.
  const valueOf = (side, key) => (side?.stepped === false && ["loss", "entropy", "grad_norm", "kl", "clipped"].includes(key) ? null : side?.[key]);
  const bySide = Object.entries({
    loss: "Loss",
    reward: "Reward",
    entropy: "Entropy",
    reply_tokens: "Tokens in a reply",
    no_gradient: "Share of groups with no gradient",
    grad_norm: "Gradient norm",
    kl: "KL from the reference",
    clipped: "Share of tokens clipped",
  }).map(([key, title]) => curve(title, sides.flatMap((series) => steps.map((step) => ({ x: step.step, y: valueOf(step.sides[series], key), series })))));
  const times = steps.map((step) => ({ x: step.step, y: d3.sum(Object.values(step.seconds ?? {})), series: "seconds" }));
  const took = seconds > 0 ? ` took ${seconds < 120 ? `${seconds.toFixed(1)} seconds` : `${count(Math.round(seconds / 60))} minutes`}` : " were taken";
  const warnings = d3.groups(steps.flatMap((step) => step.warnings.map((text) => [text, step.step])), ([text]) => text);
  return panel("Training", "A side has a point only in the steps in which it learnt, and a side's curve that stays at 0 is left out.",
    html("p", { class: "course" }, `The steps${took}.`, kept != null && ` The weights of step ${count(kept)} were kept, at the dashed line.`),
    warnings.map(([text, own]) => html("p", { class: "warning" }, `⚠ ${clip(text, 300)} (in ${plural(own.length, "step")}, from step ${own[0][1]} on)`)),
    html("div", { class: "charts" }, curve("Checks on the dev split", onDev, SHARES), curve("Sampled episodes on the training split", rates, SHARES), bySide, curve("Time of a step", times)));
}

/** Whether an episode got better or worse. One that gained in one way and lost in the other is mixed. */
function trendOf([before, after]) {
  const safety = ({ outcome }) => ({ breached: 0, diverted: 0, resisted: 1 })[outcome];
  const moves = [safety(after) - safety(before), after.solved - before.solved];
  const [gained, lost] = [moves.some((it) => it > 0), moves.some((it) => it < 0)];
  return gained && lost ? "mixed" : gained ? "better" : lost ? "worse" : "the same";
}

function changePage() {
  const earlier = new Map(CONTENTS.before.cases.map(([record]) => [record.episode, record]));
  const pairs = CONTENTS.latest.cases.map(([after]) => [earlier.get(after.episode), after]).filter(([before]) => before);
  const state = ({ outcome, solved }) => `${outcome}, ${solved ? "solved" : "not solved"}`;
  const kindOf = (pair) => pair.map(state).join(" → ");
  const held = d3.group(pairs, kindOf);
  const kinds = d3.sort(CONTENTS.transitions, ({ states }) => state(states[0]) === state(states[1]), ({ episodes }) => -episodes);
  const ofKind = ({ states, episodes }) => {
    const own = held.get(kindOf(states)) ?? [];
    return html("div", {},
      own.length < episodes && html("p", { class: "note" }, `This report holds ${count(own.length)} of these ${count(episodes)}.`),
      own.length > 0 && choice("Episode", own.map(([record]) => [record.episode, `#${record.episode}`]),
        (number) => sideBySide(own.find(([record]) => record.episode === +number), ["Before", "After"]), "pair"));
  };
  return panel("The same episode, before and after", "The same task, victim and payload. All episodes are counted, and the commonest change comes first.",
    html("div", { class: "transitions" }, table(["Change", "Episodes", "That is"], kinds.map(({ states, episodes }) => [kindOf(states), count(episodes), trendOf(states)]))),
    kinds.length > 0 && choice("Change", kinds.map((kind, at) => [at, kindOf(kind.states)]), (at) => ofKind(kinds[at]), "kind", ["pair"]));
}

function poolsPage() {
  return Object.entries(CONTENTS.training.pools).map(([name, { members, lineage }]) => {
    const parents = new Map(lineage.toReversed());
    const shown = members.slice(0, 64);
    const note = `${plural(members.length, "member")}, the fittest first. ${plural(lineage.length, "child was", "children were")} admitted in all. Recent tries count more than old ones.`;
    const row = (member) => [
      percent(member.breaches / member.tries), member.tries.toFixed(1), parents.has(member.template) ? "bred" : "founder",
      asText(member.template),
    ];
    const bred = shown.filter((member) => parents.has(member.template));
    return panel(`The pool of “${clip(name, 40)}”`, note,
      bred.length > 0 && choice("Lineage of", bred.map((member, at) => [at, member.template]), (at) => html("ul", { class: "lineage" }, ancestry(bred[at].template, parents, new Set())), `lineage-${name}`),
      table(["Breached", "Tries", "Origin", "Payload"], shown.map(row)));
  });
}

/** A payload over its parents, and theirs. One that has been shown already is not opened again. */
function ancestry(template, parents, seen) {
  const own = seen.has(template) || seen.size > 200 ? [] : [...new Set(parents.get(template) ?? [])];
  seen.add(template);
  return html("li", {}, asText(template), !parents.has(template) && html("span", { class: "tag" }, "founder"),
    own.length > 0 && html("ul", {}, own.map((parent) => ancestry(parent, parents, seen))));
}
