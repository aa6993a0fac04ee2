// Building blocks. Every string becomes a text node or an attribute's value, and never markup.

const CONTENTS = JSON.parse(document.getElementById("contents").textContent);
const SERIES = ["var(--blue)", "var(--red)", "var(--amber)", "var(--green)", "var(--violet)"];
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

function percent(share, digits = 0) {
  return share == null ? "–" : `${(100 * share).toFixed(digits)}%`;
}

function count(number) {
  return number.toLocaleString("en");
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
function menu(label, options, change) {
  const items = options.map(([value, text]) => html("option", { value }, clip(text, 50)));
  const select = html("select", { name: label, change: () => change(select.value) }, items);
  return html("label", {}, label, select);
}

/** A menu, and under it whatever `draw` makes of the choice. */
function choice(label, options, draw) {
  const drawn = html("div", {}, draw(options[0][0]));
  const picker = menu(label, options, (value) => drawn.replaceChildren(draw(value)));
  return [options.length > 1 && html("div", { class: "controls" }, picker), drawn];
}

function chart(description, options) {
  const defaults = { width: 520, height: 260, marginLeft: 48, marginTop: 28, marginBottom: 40 };
  return Plot.plot({ ...defaults, ariaLabel: description, style: { fontSize: "12px", overflow: "visible" }, ...options });
}

/** Lines that differ in their symbols too, so that colour is not needed to tell them apart. */
function lines(description, points, { x, y, range = SERIES, dots = true }) {
  const domain = [...new Set(points.map((point) => point.series))];
  const channels = { x: "x", y: "y", stroke: "series" };
  const stride = dots ? 1 : Math.ceil(points.length / domain.length / 12);
  const marked = d3.groups(points.filter((it) => it.y != null), (it) => it.series).flatMap(([, own]) => own.filter((_, at) => at % stride === 0));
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
