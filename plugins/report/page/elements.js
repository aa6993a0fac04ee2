// Building blocks. Every string becomes a text node or an attribute's value, and never markup.

const CONTENTS = JSON.parse(document.getElementById("contents").textContent);
const SERIES = ["var(--blue)", "var(--red)", "var(--amber)", "var(--green)", "var(--violet)"];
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

/** A menu, and under it whatever `draw` makes of the choice. With a `key`, the address keeps that. */
function choice(label, options, draw, key) {
  const [first] = options.find(([value]) => key && `${value}` === address().get(key)) ?? options[0];
  const drawn = html("div", {}, draw(first));
  const change = (value) => {
    if (key) remember({ [key]: value === `${options[0][0]}` ? null : value });
    drawn.replaceChildren(draw(value));
  };
  return [options.length > 1 && html("div", { class: "controls" }, menu(label, options, change, `${first}`)), drawn];
}

/** What was measured before and after, as `[key, title, run]`, the latest first. */
function measured() {
  const verb = CONTENTS.tables.tune ? "tuning" : "training";
  return [["after", `After ${verb}`, CONTENTS.latest], ["before", `Before ${verb}`, CONTENTS.before]].filter(([, , run]) => run);
}

/** A menu of those, and what `draw` makes of the chosen run. */
function eitherRun(label, draw) {
  const runs = measured();
  return choice(label, runs, (chosen) => draw(runs.find(([key]) => key === chosen)[2]), "run");
}

/** It is drawn at the size that it is shown in, so that its text is never shrunk. */
function chart(description, options) {
  const width = Math.min(520, document.documentElement.clientWidth - 60);
  const defaults = { width, height: 260, marginLeft: 48, marginTop: 28, marginBottom: 40 };
  const style = { fontSize: "12px", overflow: "visible", maxWidth: "none" };
  return html("div", { class: "scroll" }, Plot.plot({ ...defaults, ariaLabel: description, style, ...options }));
}

/** Lines that differ in their symbols too, so that colour is not needed to tell them apart. */
function lines(description, all, { x, y, range = SERIES, dots = true }) {
  // A line runs on over the steps that have no value, as when two sides take turns.
  const points = all.filter((point) => point.y != null);
  const domain = [...new Set(points.map((point) => point.series))];
  const channels = { x: "x", y: "y", stroke: "series" };
  const stride = dots ? 1 : Math.ceil(points.length / domain.length / 12);
  const marked = d3.groups(points, (it) => it.series).flatMap(([, own]) => own.filter((_, at) => at % stride === 0));
  return chart(description, {
    x: { tickFormat: (it) => (Number.isInteger(it) ? count(it) : ""), ...x },
    y: { grid: true, label: null, ...y },
    color: { domain, range },
    symbol: { domain, legend: true },
    marks: [
      Plot.line(points, { ...channels, z: "series", strokeWidth: 1.8, tip: true }),
      Plot.dot(marked, { ...channels, symbol: "series", r: 4 }),
    ],
  });
}

const SHARES = { domain: [0, 1], tickFormat: "%" };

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
