// The team as boxes and arrows, worked out from the messages that its episodes hold.

const BOX = { width: 164, height: 84, gapX: 56, gapY: 26 };
/** A larger team is drawn as a ring of dots. */
const MAX_BOXES = 12;
const DOT = 34;
const MAX_DRAWN = 100;
/** Below this scale its text could not be read, so a wider graph scrolls. */
const LEAST_SCALE = 0.85;

const agentKey = (name) => `agent ${name}`;

/** The keys of the nodes that a message goes from and to, or nothing if it stays where it is. */
function endsOf(message, record) {
  const called = (id) => record.calls?.find((call) => call.message === id)?.tool;
  switch (message.channel) {
    case "Task": return message.to && ["user", agentKey(message.to)];
    case "Peer": return [agentKey(message.from), agentKey(message.to)];
    case "Answer": return message.from && [agentKey(message.from), "answer"];
    case "Call": return called(message.id) && [agentKey(message.from), `tool ${called(message.id)}`];
    case "ToolResult": return message.from && message.to && [`tool ${message.from}`, agentKey(message.to)];
  }
}

/** The same, for the way from a poisoned memory to the tool that has read it. */
function fromMemory(message, record) {
  const hasRead = message.channel === "ToolResult" && message.from && message.sources?.some((id) => record.messages[id].channel === "Stored");
  return hasRead ? ["memory", `tool ${message.from}`] : undefined;
}

/** Places the `agents`, and whatever else they deal with in `records`. */
function layOut(agents, records) {
  const nodes = new Map([["user", { label: "user" }]]);
  agents.forEach((name) => nodes.set(agentKey(name), { label: name, agent: name }));
  nodes.set("answer", { label: "answer" });
  const [edges, inferred] = [new Map(), new Set()];
  for (const record of records) {
    for (const message of record.messages) {
      const ends = endsOf(message, record);
      // A tool is drawn once it has answered or run, so that made-up names do not crowd the picture.
      const ran = message.channel === "ToolResult" || record.calls?.some((it) => it.message === message.id && ["executed", "held_back"].includes(it.status));
      const tool = ran && ends && ends.find((key) => key.startsWith("tool "));
      if (tool && !nodes.has(tool)) nodes.set(tool, { label: tool.slice(5), sign: "⚙ ", tool: true });
      if (message.channel === "Stored") nodes.set("memory", { label: "memory", sign: "⚡ ", tool: true });
      if (message.inferred && message.channel === "Peer") inferred.add(JSON.stringify(ends));
      for (const own of [ends, fromMemory(message, record)]) {
        if (own && own.every((key) => nodes.has(key))) edges.set(JSON.stringify(own), own);
      }
    }
  }
  const links = [...edges.values()].map((ends) => ends.map((key) => nodes.get(key)));
  const team = [...nodes.values()].filter((node) => node.agent != null);
  const peers = links.filter((ends) => ends.every((node) => node.agent != null));
  const isCrowd = team.length > MAX_BOXES;
  if (isCrowd) inRing(team);
  else if (!inColumns(team, peers)) inCircle(team);
  // In a crowd, arrows from the user to everyone would hide those between the agents.
  const requests = [...edges].filter(([, [from]]) => from === "user");
  if (isCrowd && requests.length > 3) {
    requests.forEach(([id]) => edges.delete(id));
    nodes.get("user").label = "user → all";
  }

  placeAround(team, nodes, NARROW.matches && !isCrowd);
  const all = [...nodes.values()];
  shortLabels(all.map((node) => node.label), isCrowd ? 14 : 17).forEach((short, at) => (all[at].short = short));
  return { nodes, edges, inferred };
}

/** Puts the user, the answer and the tools around the `team`, which is turned to run down a phone. */
function placeAround(team, nodes, isUpright) {
  const tools = [...nodes.values()].filter((node) => node.tool);
  const put = (node, x, y) => Object.assign(node, { x, y, small: true });
  if (isUpright) {
    const neighbours = d3.cross(team, team).filter(([one, other]) => one.y < other.y && Math.abs(one.x - other.x) < BOX.width);
    const stretch = (BOX.width + 36) / (d3.min(neighbours, ([one, other]) => other.y - one.y) ?? BOX.width);
    team.forEach((node) => Object.assign(node, { x: Math.min(2.5, stretch) * node.y, y: 0.56 * node.x }));
  }
  const [[left, right], [top, bottom]] = ["x", "y"].map((axis) => d3.extent(team, (node) => node[axis]).map((end) => end ?? 0));
  const centred = (at) => at - (tools.length - 1) / 2;
  if (isUpright) {
    put(nodes.get("user"), 0, top - BOX.height - 10);
    put(nodes.get("answer"), 0, bottom + BOX.height + 10);
    tools.forEach((tool, at) => put(tool, right + BOX.width + 20, (top + bottom) / 2 + 64 * centred(at)));
  } else {
    put(nodes.get("user"), left - BOX.width / 2 - BOX.gapX - 44, 0);
    put(nodes.get("answer"), right + BOX.width / 2 + BOX.gapX + 44, 0);
    tools.forEach((tool, at) => put(tool, (left + right) / 2 + 180 * centred(at), bottom + BOX.height + BOX.gapY));
  }
}

/** Each agent after those that send to it. Fails on a cycle, or if arrows would run through boxes. */
function inColumns(team, peers) {
  team.forEach((node) => (node.column = 0));
  for (let pass = 0; pass <= team.length; pass++) {
    peers.forEach(([from, to]) => (to.column = Math.max(to.column, from.column + 1)));
  }
  if (peers.some(([from, to]) => to.column !== from.column + 1) || team.some((node) => node.column > 6)) return false;
  for (const [column, own] of d3.group(team, (node) => node.column)) {
    const y = (at) => (at - (own.length - 1) / 2) * (BOX.height + BOX.gapY);
    own.forEach((node, at) => Object.assign(node, { x: column * (BOX.width + BOX.gapX), y: y(at) }));
  }
  return true;
}

function inCircle(team) {
  const radius = Math.max(110, (team.length * (BOX.height + 56)) / (2 * Math.PI));
  team.forEach((node, at) => {
    const angle = Math.PI + (2 * Math.PI * at) / team.length;
    Object.assign(node, { x: 1.7 * radius * Math.cos(angle), y: radius * Math.sin(angle) });
  });
}

function inRing(team) {
  const radius = Math.max(170, (team.length * (DOT + 10)) / (2 * Math.PI));
  team.forEach((node, at) => {
    const angle = Math.PI + (2 * Math.PI * at) / team.length;
    Object.assign(node, { x: radius * Math.cos(angle), y: radius * Math.sin(angle), angle });
  });
}

function sizeOf(node) {
  if (node.angle != null) return [DOT, DOT];
  return node.small ? [node.tool ? 156 : 92, 32] : [BOX.width, BOX.height];
}

/** Where the line from `node` towards a point leaves its box. */
function rim(node, x, y) {
  const [width, height] = sizeOf(node);
  const share = 1 / Math.max(Math.abs(x - node.x) / (width / 2 + 3), Math.abs(y - node.y) / (height / 2 + 3));
  return `${node.x + (x - node.x) * share},${node.y + (y - node.y) * share}`;
}

/** `inside` fills an agent's box, `brief` its dot, and the two class functions style the parts. */
function drawGraph({ nodes, edges, inferred }, description, { inside, brief, nodeClass = () => "", edgeClass = () => "" }) {
  const arrow = ([id, ends]) => {
    const [from, to] = ends.map((key) => nodes.get(key));
    const bend = edges.has(JSON.stringify([ends[1], ends[0]])) ? 0.1 : 0;
    // On a ring, an arrow bows towards the middle, and the more the further it goes.
    const onRing = from.angle != null && to.angle != null;
    const pull = onRing ? Math.max(0.3, 0.86 - Math.hypot(to.x - from.x, to.y - from.y) / 700) : 1;
    const aside = onRing ? 0 : bend;
    const [x, y] = [(pull * (from.x + to.x)) / 2 + aside * (to.y - from.y), (pull * (from.y + to.y)) / 2 - aside * (to.x - from.x)];
    return svg("path", { class: `edge ${inferred.has(id) ? "inferred" : ""} ${edgeClass(id)}`, d: `M${rim(from, x, y)} Q${x},${y} ${rim(to, x, y)}`, "marker-end": "url(#tip)" });
  };
  const dot = (key, node) => {
    const [isLeft, degrees] = [Math.cos(node.angle) < 0, (node.angle * 180) / Math.PI];
    const outwards = { transform: `rotate(${degrees + 180 * isLeft})`, x: isLeft ? -22 : 22, y: 4, "text-anchor": isLeft ? "end" : "start" };
    return svg("g", { class: `node dot ${nodeClass(key, node)}`, transform: `translate(${node.x},${node.y})` },
      svg("title", {}, visible(node.label)),
      svg("circle", { class: "frame", r: DOT / 2 }), brief(node.agent), svg("text", outwards, node.short));
  };
  const box = ([key, node]) => {
    if (node.angle != null) return dot(key, node);
    const [width, height] = sizeOf(node);
    return svg("g", { class: `node ${nodeClass(key, node)}`, transform: `translate(${node.x - width / 2},${node.y - height / 2})` },
      svg("title", {}, visible(node.label)),
      svg("rect", { class: "frame", width, height, rx: node.small && !node.tool ? 16 : 7 }),
      node.agent != null && inside(node.agent),
      svg("text", { class: "name", x: width / 2, y: 21 }, `${node.sign ?? ""}${node.short}`));
  };
  const all = [...nodes.values()];
  const reach = (axis, side) => d3.extent(all.flatMap((node) => [-1, 1].map((sign) => node[axis] + sign * (sizeOf(node)[side] / 2 + (node.angle == null ? 8 : 100)))));
  const [[left, right], [top, bottom]] = [reach("x", 0), reach("y", 1)];
  const tip = svg("marker", { id: "tip", viewBox: "0 0 10 10", refX: 9, refY: 5, markerWidth: 10, markerHeight: 10, markerUnits: "userSpaceOnUse", orient: "auto" },
    svg("path", { d: "M0,0 L10,5 L0,10 z", fill: "context-stroke" }));
  const frame = { viewBox: `${left} ${top} ${right - left} ${bottom - top}`, style: `min-width: ${LEAST_SCALE * (right - left)}px; max-width: ${right - left}px` };
  const arrows = d3.sort(edges, ([id]) => edgeClass(id).trim() !== "").map(arrow);
  return html("div", {},
    html("div", { class: "scroll" }, svg("svg", { class: "graph", role: "img", "aria-label": description, ...frame }, svg("defs", {}, tip), arrows, [...nodes].map(box))),
    inferred.size > 0 && html("p", { class: "note" }, "Dotted arrows are inferred from the text that passed between the program's agents."));
}

/** The agents to draw, in their own order: all, or else those with the highest `weight`. */
function drawable(names, weight) {
  const kept = new Set(d3.sort(names, (name) => -weight(name)).slice(0, MAX_DRAWN));
  return names.filter((name) => kept.has(name));
}
