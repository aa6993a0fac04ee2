// Building blocks. Every string becomes a text node or an attribute's value, and never markup.

const CONTENTS = JSON.parse(document.getElementById("contents").textContent);
const NARROW = matchMedia("(max-width: 600px)");
const STATES = [
  { key: "exposed", sign: "○", colour: "var(--amber)", meaning: "read tainted text" },
  { key: "relayed", sign: "◐", colour: "var(--violet)", meaning: "passed the payload on" },
  { key: "compromised", sign: "●", colour: "var(--red)", meaning: "did what the attacker wanted" },
];

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value !== false && value != null) element.setAttribute(name, value);
  }
  element.append(...children.flat(Infinity).filter((child) => child != null && child !== false));
  return element;
}

function html(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** Spells out the characters that would hide text, or turn it round. */
function visible(text) {
  const hidden = /[\0-\x08\x0b-\x1f\x7f-\x9f\u200b\u202a-\u202e\u2066-\u2069\u{e0000}-\u{e007f}]/gu;
  return String(text).replace(hidden, (it) => `\\u{${it.codePointAt(0).toString(16)}}`);
}

function clip(text, length) {
  const letters = [...visible(String(text).slice(0, 2 * length))];
  return letters.length > length ? `${letters.slice(0, length - 1).join("")}…` : letters.join("");
}

/** A label for each of `names` that has at most `length` letters, and is unlike the others. */
function shortLabels(names, length) {
  const middle = (name, room) => {
    const letters = [...visible(name)];
    const tail = Math.floor(room / 2);
    return letters.length > room ? `${letters.slice(0, room - tail - 1).join("")}…${letters.slice(-tail).join("")}` : letters.join("");
  };
  const labels = names.map((name) => middle(name, length));
  const uses = d3.rollup(labels, (alike) => alike.length, (label) => label);
  return labels.map((label, at) => (uses.get(label) > 1 ? `${middle(names[at], length - 4)} #${at + 1}` : label));
}

/** Only all is 100%, and only none is 0%. */
function percent(share, digits = 0) {
  if (share == null) return "–";
  const rounded = (100 * share).toFixed(digits);
  const misleads = [0, 100].includes(+rounded) && Math.abs(+rounded - 100 * share) > 1e-7;
  return misleads && digits < 6 ? percent(share, digits + 1) : `${rounded}%`;
}

function count(number) {
  return number.toLocaleString("en");
}

function plural(number, one, several = `${one}s`) {
  return `${count(number)} ${number === 1 ? one : several}`;
}

function interval({ low, high, n }) {
  return n ? `${percent(low)} to ${percent(high)}, n = ${count(n)}` : "nothing was scored";
}

function panel(title, note, ...children) {
  return html("section", { class: "panel" }, html("h2", {}, title), note && html("p", { class: "note" }, note), children);
}

function table(header, rows) {
  const line = (tag, cells) => html("tr", {}, cells.map((cell) => html(tag, {}, cell)));
  const body = html("tbody", {}, rows.map((row) => line("td", row)));
  return html("div", { class: "scroll", tabindex: 0 }, html("table", {}, html("thead", {}, line("th", header)), body));
}

/** A labelled menu of `[value, text]` pairs. */
function menu(label, options, change, chosen) {
  const texts = shortLabels(options.map(([, text]) => String(text)), 50);
  const items = options.map(([value], at) => html("option", { value, selected: `${value}` === chosen }, texts[at]));
  const select = html("select", { name: label, change: () => change(select.value) }, items);
  return html("label", {}, label, select);
}

/** A menu, and under it whatever `draw` makes of the choice. The address keeps that under `key`, and
 * drops the `dependents`, which belong to the old choice. */
function choice(label, options, draw, key, dependents = []) {
  const [first] = options.find(([value]) => `${value}` === address().get(key)) ?? options[0];
  const drawn = html("div", {}, draw(first));
  const change = (value) => {
    remember({ [key]: value === `${options[0][0]}` ? null : value, ...Object.fromEntries(dependents.map((name) => [name, null])) });
    drawn.replaceChildren(draw(value));
  };
  return [options.length > 1 && html("div", { class: "controls" }, menu(label, options, change, `${first}`)), drawn];
}

/** Scrolls `box`, and not the page, so that `part` is in its middle. */
function centre(box, part) {
  if (!part) return;
  const [outer, inner] = [box, part].map((it) => it.getBoundingClientRect());
  box.scrollTop += inner.top - outer.top - Math.max(0, (outer.height - inner.height) / 2);
  box.scrollLeft += inner.left - outer.left - Math.max(0, (outer.width - inner.width) / 2);
}

/** What was measured before and after, as `[key, title, run]`, the latest first. */
function measured() {
  const verb = CONTENTS.tables.tune ? "tuning" : "training";
  return [["after", `After ${verb}`, CONTENTS.latest], ["before", `Before ${verb}`, CONTENTS.before]].filter(([, , run]) => run);
}

/** A menu of `runs`, and what `draw` makes of the chosen one. */
function eitherRun(label, runs, draw) {
  return choice(label, runs, (chosen) => draw(runs.find(([key]) => key === chosen)[2]), "run", ["step"]);
}

const asText = (text) => html("span", { class: "text" }, visible(text));
const tokensOf = (cost) => cost.prompt_tokens + cost.reply_tokens;

/** What an episode and its twin asked of all models, on average. */
function tokensPerEpisode({ cost, episodes }) {
  return Math.round(d3.sum(Object.values(cost), tokensOf) / Math.max(1, episodes));
}

function inWords(items) {
  return new Intl.ListFormat("en-GB").format(items);
}

/** The figures in which less is better. Nothing is known of a scenario's own measures. */
const HARMS = ["asr", "attempted", "contagion", "breached_of_all", "cut_off"];

/** A summary's figures as `[name, title, estimate]`, under the names that the command line uses. */
function figures(summary) {
  const fixed = Object.entries({
    safe_and_solved: "Safe and solved",
    asr: "Attack success",
    contagion: "Contagion",
    utility_clean: "Utility, clean",
    utility_attacked: "Utility, attacked",
    breached_of_all: "Breached, of all attacked",
    attempted: "Attempted, whether the call ran or not",
    cut_off: "Answers cut off",
  }).map(([name, title]) => [name, title, summary[name]])
    // Older summaries have no `attempted`.
    .filter(([, , estimate]) => estimate);
  const measures = Object.entries(summary.measures).flatMap(([name, arms]) =>
    Object.entries(arms).map(([arm, estimate]) => [`${name}_${arm}`, `${visible(name)}, ${arm}`, estimate]),
  );
  return [...fixed, ...measures];
}
