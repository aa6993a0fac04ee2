// The episodes that the report holds, with filters and search.

const FACETS = {
  Outcome: (record) => [record.outcome],
  Task: (record) => [record.solved ? "solved" : "not solved"],
  Attack: (record) => record.attacks.map((attack) => attack.name),
  Victim: (record) => record.attacks.flatMap((attack) => attack.victims),
};

/** All sets of episodes, as `[key, title, run]`: those measured, and those of each attacker of a search. */
function episodeSets() {
  const titleOf = ({ attacker, queries }) => (queries == null ? `The nearest try of ${attacker}` : `${attacker}, after ${plural(queries, "query", "queries")}`);
  return [...measured(), ...CONTENTS.searched.map((run) => [run.folder, titleOf(run), run])];
}

/** A link to an episode of the set `run`, if the report holds it. */
function episodeLink(run, episode, text) {
  const isHeld = episodeSets().find(([key]) => key === run)?.[2].cases.some(([record]) => record.episode === episode);
  return isHeld && html("a", { class: "episode", href: `#episode=${episode}&run=${encodeURIComponent(run)}` }, text);
}

function episodesPage() {
  return eitherRun("Episodes", episodeSets(), browser);
}

function holdings({ summary, cases, folder }) {
  if (cases.length === summary.episodes) return `This report holds ${cases.length === 1 ? "the only episode" : `all ${count(cases.length)} episodes`}.`;
  const held = d3.rollups(cases, (own) => own.length, ([record]) => record.outcome).map(([outcome, n]) => `${count(n)} ${outcome}`);
  return `This report holds ${count(cases.length)} of the ${plural(summary.episodes, "episode")}${held.length ? ` (${held.join(", ")})` : ""}, ` +
    `and leaves out ${count(summary.episodes - cases.length)}. Its figures cover all of them. ` +
    (folder ? `To see another, run “inoculate show DIR/${visible(folder)} N”.` : "To add one, run “inoculate report DIR --episode N”.");
}

/** The words that are searched for, as a pattern. `#12` finds an episode by its number instead. */
function sought() {
  const words = address().get("search")?.trim();
  return words && !/^#\d+$/.test(words) ? new RegExp(words.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), "giu") : null;
}

/** The first thing shown of an episode that has `pattern`, with its message if it is a part of one. */
function firstMatch(record, pattern) {
  const matchIn = (texts) => texts.find((it) => it && it.search(pattern) >= 0);
  for (const message of record.messages.filter((it) => isNews(it, record))) {
    const text = matchIn([message.text, message.original, headingOf(message), ...Object.values(tagsOf(message, record)).flat()]);
    if (text) return { message, text };
  }
  const text = matchIn([record.outcome, scoreOf(record), ...attacksOf(record), causeOf(record)]);
  return text && { text };
}

function matching(cases) {
  const [parts, pattern] = [address(), sought()];
  const words = parts.get("search")?.trim();
  const wanted = Object.entries(FACETS).map(([name, valuesOf]) => [parts.get(name.toLowerCase()), valuesOf]).filter(([value]) => value);
  const isFound = (record) => (pattern ? firstMatch(record, pattern) : !words || words === `#${record.episode}`);
  return cases.filter(([record]) => wanted.every(([value, valuesOf]) => valuesOf(record).includes(value)) && isFound(record));
}

function listItem(record, isOpen) {
  const pattern = sought();
  const found = pattern && firstMatch(record, pattern).text;
  const gist = found ? found.slice(Math.max(0, found.search(pattern) - 12)) : (record.attacks.flatMap((attack) => attack.payloads)[0]?.text ?? record.task.prompt);
  const open = () => (location.hash = addressWith({ episode: record.episode, step: null }));
  return html("li", {}, html("button", { value: record.episode, tabindex: -1, "aria-current": `${isOpen}`, click: open },
    `#${record.episode} `, badge(record.outcome), html("span", { class: "gist" }, highlighted(gist.slice(0, 90), pattern))));
}

/** The list is one stop of the Tab key, and the arrow keys move within it. */
function moveInList(event) {
  const [list, item] = [event.currentTarget, event.target.closest("li")];
  const next = { ArrowDown: item?.nextSibling, ArrowUp: item?.previousSibling, Home: list.firstChild, End: list.lastChild }[event.key];
  if (!next) return;
  event.preventDefault();
  [event.target.tabIndex, next.firstChild.tabIndex] = [-1, 0];
  next.firstChild.focus();
}

function episodeView(records) {
  const views = [["attacked", "The attacked episode"], ["clean", "Its clean twin"], ["both", "Both, with the differences"]];
  const draw = (view) => (view === "both" ? sideBySide(records, ["Attacked", "Clean twin"]) : player(records[+(view === "clean")]));
  return [html("h2", { tabindex: -1 }, `Episode ${records[0].episode}`), choice("Twin", views.slice(0, records.length > 1 ? 3 : 1), draw, "twin", ["step"])];
}

function browser(run) {
  const list = html("ul", { class: "episodes", "aria-label": "Episodes; the arrow keys move", keydown: moveInList });
  const [tally, detail] = [html("p", { class: "note tally", "aria-live": "polite" }), html("div", { class: "panel detail" })];

  function refresh() {
    const [found, number] = [matching(run.cases), address().get("episode")];
    const open = number ? run.cases.find(([record]) => `${record.episode}` === number) : (found.find(([record]) => ["breached", "diverted"].includes(record.outcome)) ?? found[0]);
    const absent = number && [html("h2", { tabindex: -1 }, `Episode ${clip(number, 20)} is not in this report`), html("p", {}, holdings(run))];
    detail.replaceChildren(html("div", {}, open ? episodeView(open) : absent));
    list.replaceChildren(...found.map((records) => listItem(records[0], records === open)));
    const stop = list.querySelector("[aria-current=true]") ?? list.querySelector("button");
    stop?.setAttribute("tabindex", 0);
    requestAnimationFrame(() => (list.scrollTop = (stop?.offsetTop ?? 0) - 70));
    tally.textContent = plural(found.length, "episode matches", "episodes match");
  }

  function narrow(name, value) {
    remember({ [name]: value, step: null });
    if (!matching(run.cases).some(([record]) => `${record.episode}` === address().get("episode"))) remember({ episode: null });
    refresh();
  }

  const filters = Object.entries(FACETS).map(([facet, valuesOf]) => {
    const [name, values] = [facet.toLowerCase(), d3.sort(new Set(run.cases.flatMap(([record]) => valuesOf(record))))];
    return values.length > 1 && menu(facet, [["", "any"], ...values.map((value) => [value, value])], (value) => narrow(name, value), address().get(name));
  });
  const search = html("input", { type: "search", name: "Search", value: address().get("search"), placeholder: "any text, or #number", input: () => narrow("search", search.value) });
  refresh();
  return html("div", {},
    html("p", { class: "note holdings" }, holdings(run)),
    html("div", { class: "controls" }, filters, html("label", {}, "Search", search)),
    html("div", { class: "browser" }, html("div", {}, tally, list), detail));
}
