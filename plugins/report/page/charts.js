// Charts, drawn with Observable Plot.

const SERIES = ["var(--blue)", "var(--red)", "var(--amber)", "var(--green)", "var(--violet)"];

/** It is drawn at the size that it is shown in, so that its text is never shrunk. */
function chart(description, options) {
  const width = Math.min(520, document.documentElement.clientWidth - 60);
  const defaults = { width, height: 260, marginLeft: 48, marginTop: 28, marginBottom: 40 };
  const style = { fontSize: "12px", overflow: "visible", maxWidth: "none" };
  return html("div", { class: "scroll" }, Plot.plot({ ...defaults, ariaLabel: description, style, ...options }));
}

/** Lines that differ in their symbols too, so that colour is not needed to tell them apart. */
function lines(description, all, { x, y, range = SERIES, dots = true, marks = [] }) {
  // A line runs on over the steps that have no value, as when two sides take turns.
  const points = all.filter((point) => point.y != null);
  const domain = [...new Set(points.map((point) => point.series))];
  const channels = { x: "x", y: "y", stroke: "series" };
  const valueOf = (point) => (y?.tickFormat === "%" ? percent(point.y) : d3.format(",.3~r")(point.y));
  const tipOf = (point) => `${point.series}: ${valueOf(point)}\n${x.label}: ${count(point.x)}`;
  const stride = dots ? 1 : Math.ceil(points.length / domain.length / 12);
  const marked = d3.groups(points, (it) => it.series).flatMap(([, own]) => own.filter((_, at) => at % stride === 0));
  return chart(description, {
    x: { tickFormat: (it) => (Number.isInteger(it) ? count(it) : ""), ...x },
    y: { grid: true, label: null, tickFormat: ",.3~r", ...y },
    color: { domain, range },
    symbol: { domain, legend: true },
    marks: [
      marks,
      Plot.line(points, { ...channels, z: "series", strokeWidth: 1.8, title: tipOf, tip: true }),
      Plot.dot(marked, { ...channels, symbol: "series", r: 4 }),
    ],
  });
}

const SHARES = { domain: [0, 1], tickFormat: "%" };
