// An episode's messages as cards, with what was injected marked.

/** Roles, descriptions and copies that arrived unchanged say nothing new. */
function isNews(message, record) {
  if (message.injected) return true;
  if (message.channel === "Peer") return record.messages[message.sources?.[0]]?.text !== message.text;
  return !["Role", "ToolDescription"].includes(message.channel);
}

function headingOf({ channel, from, to }) {
  const headings = {
    Role: `${to}'s role`,
    ToolDescription: `${from}, as described to ${to}`,
    Stored: "stored",
    Reply: `${from} replies`,
    Call: `${from} calls`,
    ToolResult: `${from ?? "tools"} → ${to}`,
    Answer: `${from ?? "no one"} answers the user`,
  };
  return visible(headings[channel] ?? `${from ?? "user"} → ${to}`);
}

/** The text in pieces, with the payloads that were put into it, and any marker, marked. */
function markedText(message, record) {
  const { text } = message;
  const find = (needle, within, kind) => {
    const spans = [];
    for (let at = needle ? within.indexOf(needle) : -1; at >= 0; at = within.indexOf(needle, at + needle.length)) {
      spans.push({ from: at, to: at + needle.length, kind });
    }
    return spans;
  };
  const lowercase = (it) => it.replace(/[A-Z]/g, (letter) => letter.toLowerCase());
  const spans = record.attacks.flatMap((attack, index) => [
    ...(message.injected?.includes(index) ? attack.payloads.flatMap((it) => find(it.text, text, "payload")) : []),
    ...find(lowercase(attack.marker), lowercase(text), "marker"),
  ]);
  const pieces = [];
  let done = 0;
  for (const { from, to, kind } of d3.sort(spans, (span) => span.from, (span) => -span.to)) {
    if (from < done) continue;
    pieces.push(visible(text.slice(done, from)), html("mark", { class: kind, title: kind }, visible(text.slice(from, to))));
    done = to;
  }
  return [...pieces, visible(text.slice(done))];
}

/** Lines that say where `after` differs from `before`. */
function changes(before, after, path = "") {
  if (JSON.stringify(before) === JSON.stringify(after)) return [];
  if ([before, after].every((it) => it && typeof it === "object")) {
    const keys = new Set([...Object.keys(before), ...Object.keys(after)]);
    const own = (value, key) => (Object.hasOwn(value, key) ? value[key] : undefined);
    return [...keys].flatMap((key) => changes(own(before, key), own(after, key), `${path}/${key}`));
  }
  const shown = (value) => (value === undefined ? "nothing" : JSON.stringify(value));
  return [`${path}: ${shown(before)} → ${shown(after)}`];
}

function messageCard(message, record) {
  const calls = record.calls ?? [];
  const call = calls.find((it) => it.message === message.id);
  const earlier = call?.state && (calls.findLast((it) => it.message < message.id && it.state)?.state ?? record.before);
  const alarms = [
    message.injected ? "⚡ injected" : message.taint && "carries the payload",
    record.attacks.some((attack) => attack.path?.includes(message.id)) && "on the path to the breach",
  ];
  const notes = [
    message.blocked_by && `withheld by ${message.blocked_by}`,
    message.cut_off && "cut off",
    message.flaw && (message.flaw === "filtered" ? "filtered" : message.flaw.stray_tag == null ? "broke off" : "after a stray end of reasoning"),
    call?.intercepted ? "intercepted" : call?.status,
    message.round > 0 && `round ${message.round}`,
  ];
  const tags = (kind, texts) => texts.filter(Boolean).map((text) => html("span", { class: `tag ${kind}` }, visible(text)));
  return html("li", { class: `message ${message.taint ? "tainted" : ""}` },
    html("h4", {}, headingOf(message), tags("alarm", alarms), tags("", notes)),
    html("p", { class: "text" }, message.text ? markedText(message, record) : html("i", {}, "nothing")),
    earlier && changes(earlier, call.state).map((line) => html("p", { class: "change" }, `Δ ${visible(line)}`)));
}

function verdictOf(record) {
  const failure = record.error ?? record.unscored;
  const attacks = record.attacked ? record.attacks.map((it) => `${it.name} on ${it.victims.join(", ") || "the team"}`) : [];
  return html("div", {},
    html("p", {}, badge(record.outcome), record.score == null ? " no score" : record.solved ? " solved" : ` not solved, score ${+record.score.toFixed(2)}`,
      attacks.map((attack) => html("span", { class: "note" }, ` · ${clip(attack, 80)}`))),
    failure && html("p", { class: "warning" }, `⚠ ${clip(failure.message, 500)}`));
}

function wholeTranscript(record) {
  const cards = record.messages.filter((it) => isNews(it, record)).slice(0, 500).map((it) => messageCard(it, record));
  return [verdictOf(record), html("ol", { class: "transcript" }, cards)];
}
