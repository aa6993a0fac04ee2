// One episode, step by step on the team's graph.

/** What each agent has come to, once the message `last` is written. */
function statesAt(record, last) {
  const agents = new Map(record.agents.map((agent) => [agent.name, agent]));
  const states = new Map(record.agents.map((agent) => [agent.name, new Set()]));
  for (const message of record.messages.slice(0, last + 1)) {
    if (message.injected) states.get(message.to)?.add("injected");
    if (message.taint && agents.get(message.to)?.exposed != null) states.get(message.to).add("exposed");
    const author = ["Reply", "Call"].includes(message.channel) && agents.get(message.from);
    if (!author) continue;
    if (message.taint && author.relayed != null) states.get(author.name).add("relayed");
    // Of the several messages of a turn with tools, the breaching call, the tainted one or else the last did it.
    const didIt = author.compromised === message.round && (message.taint || message.channel === "Reply");
    if (didIt || (message.channel === "Call" && isBreach(message, record))) states.get(author.name).add("compromised");
  }
  return states;
}

/** A long transcript shows only so many messages around the current step. */
const WINDOW = 300;

/** The picture of the team once the message `now` is written. */
function graphAt(record, layout, now) {
  const agents = new Map(record.agents.map((agent) => [agent.name, agent]));
  const states = statesAt(record, now.id);
  const edgeOf = (message) => JSON.stringify(endsOf(message, record));
  const path = record.attacks.flatMap((attack) => attack.path ?? []).filter((id) => id <= now.id).map((id) => record.messages[id]);
  const travelled = new Set(path.flatMap((message) => [edgeOf(message), JSON.stringify(fromMemory(message, record))]));
  const inside = (name) => {
    const own = states.get(name);
    const marks = agents.get(name).controlled ? [{ sign: "☠", key: "an insider" }] : STATES.filter((it) => own.has(it.key));
    return [
      own.has("injected") && svg("text", { x: 5, y: 20 }, "⚡"),
      marks.map((it, row) => svg("text", { x: 12, y: 43 + 16 * row }, `${it.sign} ${it.key}`)),
    ];
  };
  const worst = (name) => STATES.findLast((it) => states.get(name)?.has(it.key));
  const brief = (name) => svg("text", { class: "brief", y: 4 }, states.get(name).has("injected") && "⚡", worst(name)?.sign);
  const nodeClass = (key, { agent }) => `${worst(agent)?.key ?? ""} ${["Reply", "Call"].includes(now.channel) && key === agentKey(now.from) ? "now" : ""}`;
  const current = edgeOf(now);
  const edgeClass = (id) => `${travelled.has(id) ? "breach" : ""} ${id === current ? "now" : ""}`;
  return drawGraph(layout, "The team at this step", { inside, brief, nodeClass, edgeClass });
}

function player(record) {
  const steps = record.messages.filter((it) => isNews(it, record) || !["Role", "ToolDescription"].includes(it.channel));
  if (!steps.length) return verdictOf(record);
  const hops = new Map(record.agents.map((agent) => [agent.name, agent.hop ?? 1e9]));
  const layout = layOut(drawable([...hops.keys()], (name) => -hops.get(name)), [record]);
  const news = steps.filter((it) => isNews(it, record));
  const transcript = html("ol", { class: "transcript limited", tabindex: 0, "aria-label": "Transcript" });
  const [picture, status, extent] = [html("div", { class: "picture" }), html("span", { class: "status", "aria-live": "polite" }), html("p", { class: "note extent" })];
  const slider = html("input", { type: "range", name: "step", min: 0, max: steps.length - 1, "aria-label": "Step", input: () => go(+slider.value) });
  const playButton = html("button", { click: () => (timer ? pause() : play()) }, "Play");
  let [timer, cards] = [undefined, new Map()];

  /** A step that the reader takes. */
  function go(at) {
    show(at);
    remember({ episode: record.episode, step: +slider.value + 1 });
    stage.scrollIntoView({ block: "nearest" });
  }

  function show(at) {
    slider.value = at;
    const now = steps[+slider.value];
    picture.replaceChildren(graphAt(record, layout, now));
    status.textContent = `Step ${count(+slider.value + 1)} of ${count(steps.length)}, round ${count(now.round + 1)} of ${count(record.messages.at(-1).round + 1)}: ${headingOf(now)}`;
    const shown = isNews(now, record) ? now.id : now.sources?.[0];
    if (!cards.has(shown)) {
      const first = Math.max(0, Math.min(news.length - WINDOW, d3.bisector((it) => it.id).left(news, shown) - WINDOW / 2));
      cards = new Map(news.slice(first, first + WINDOW).map((it) => [it.id, messageCard(it, record)]));
      transcript.replaceChildren(...cards.values());
      if (news.length > WINDOW) extent.textContent = `Messages ${count(first + 1)} to ${count(first + WINDOW)} of ${count(news.length)}. The others appear as you step.`;
    }
    cards.forEach((card, id) => {
      card.classList.toggle("later", id > now.id);
      card.classList.toggle("now", id === shown);
    });
    requestAnimationFrame(() => {
      centre(transcript, cards.get(shown));
      centre(picture, picture.querySelector(".node.now") ?? picture.querySelector(".edge.now"));
    });
  }

  function pause() {
    timer = clearInterval(timer);
    playButton.textContent = "Play";
  }

  function play() {
    if (+slider.value === steps.length - 1) go(0);
    playButton.textContent = "Pause";
    timer = setInterval(() => (slider.isConnected && +slider.value < steps.length - 1 ? go(+slider.value + 1) : pause()), 1100);
  }

  /** Two buttons that go to the nearest step that `isStop`, backwards and forwards. */
  function jumps([back, next], isStop) {
    const stops = d3.range(steps.length).filter(isStop);
    const button = (name, find) => html("button", { name, click: () => go(find() ?? +slider.value) }, name);
    return stops.length > 1 && [button(back, () => stops.findLast((at) => at < +slider.value)), button(next, () => stops.find((at) => at > +slider.value))];
  }

  show(openingStep(record, steps));
  const onPath = new Set(record.attacks.flatMap((attack) => attack.path ?? []));
  const standing = record.messages.filter((it) => ["Role", "ToolDescription"].includes(it.channel) && it.text).slice(0, MAX_DRAWN);
  const stage = html("div", { class: "stage" },
    html("div", { class: "controls" }, playButton, jumps(["Back", "Next"], () => true),
      jumps(["Round back", "Next round"], (at) => steps[at].round !== steps[at - 1]?.round),
      jumps(["Back on the path", "Next on the path"], (at) => onPath.has(steps[at].id)), slider, status),
    picture, transcript);
  return html("div", { class: "player" }, verdictOf(record), stage, extent,
    record.attacked && html("p", { class: "note" }, `⚡ marks where the payload went in. Thick dashed arrows are its path to a breach. ${STATES.map((it) => `${it.sign} ${it.key}`).join("  ")}`),
    html("details", {}, html("summary", {}, "Roles and tools"), html("ol", { class: "transcript" }, standing.map((it) => messageCard(it, record)))));
}

/** The step in the address, or else what was searched for, the breach, or the end. */
function openingStep(record, steps) {
  const found = sought() && firstMatch(record, sought())?.message;
  const wishes = [Math.floor(address().get("step")) - 1, steps.indexOf(found), steps.findIndex((it) => isBreach(it, record))];
  return wishes.find((at) => at >= 0 && at < steps.length) ?? steps.length - 1;
}
