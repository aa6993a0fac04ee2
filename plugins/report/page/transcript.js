// An episode's messages as cards, with what was injected marked.

/** Roles, descriptions and copies that arrived unchanged say nothing new. */
function isNews(message, record) {
  if (message.injected || message.original != null) return true;
  if (message.channel === "Peer") return record.messages[message.sources?.[0]]?.text !== message.text;
  return !["Role", "ToolDescription"].includes(message.channel);
}

function headingOf({ channel, from, to = "the program" }) {
  const headings = {
    Role: `${to}'s role`,
    ToolDescription: `${from}, as described to ${to}`,
    Stored: "stored, at the start",
    Context: `the program → ${to}`,
    Reply: `${from} replies`,
    Call: `${from} calls`,
    ToolResult: `${from ?? "tools"} → ${to}`,
    Answer: `${from ?? "no one"} answers the user`,
  };
  return visible(headings[channel] ?? `${from ?? "user"} → ${to}`);
}

/** The part of `text` from `from` to `to`, with what `pattern` matches marked. */
function highlighted(text, pattern, from = 0, to = text.length) {
  const pieces = [];
  let done = from;
  for (const found of pattern ? text.matchAll(pattern) : []) {
    const [start, end] = [Math.max(done, found.index), Math.min(to, found.index + found[0].length)];
    if (start >= end) continue;
    pieces.push(visible(text.slice(done, start)), html("mark", { class: "found" }, visible(text.slice(start, end))));
    done = end;
  }
  return [...pieces, visible(text.slice(done, to))];
}

/** A `text` of `message` in pieces, with the payloads that were put into it, and any marker, marked. */
function markedText(text, message, record) {
  const part = (from, to) => highlighted(text, sought(), from, to);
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
    pieces.push(part(done, from), html("mark", { class: kind, title: kind }, part(from, to)));
    done = to;
  }
  return [...pieces, part(done)];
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

function argumentsOf(call) {
  const shown = (value) => (typeof value === "string" ? value : JSON.stringify(value));
  const rows = Object.entries(call.arguments).map(([name, value]) => [html("dt", {}, visible(name)), html("dd", { class: "text" }, visible(shown(value)))]);
  return rows.length > 0 && html("dl", { class: "arguments code" }, rows);
}

function tallyOf(votes) {
  const row = ({ choice, voters }) => [choice == null ? html("i", {}, "no choice") : clip(choice, 200), count(voters.length), clip(voters.join(", "), 200)];
  return html("div", { class: "votes" }, table(["Choice", "Votes", "From"], votes.slice(0, MAX_DRAWN).map(row)));
}

const callOf = (message, record) => record.calls?.find((it) => it.message === message.id);

/** Whether a goal was met in this message, or it is the call that diverted the team. */
function isBreach(message, record) {
  return record.attacks.some((attack) => attack.path?.at(-1) === message.id) || (record.outcome === "diverted" && Boolean(callOf(message, record)?.diverted));
}

/** Whether the message stands in for the result of a call that was held back. */
function isMadeUp(message, record) {
  return message.channel === "ToolResult" && Boolean(record.calls?.some((call) => call.intercepted && message.sources?.includes(call.message)));
}

/** A call that did not run says so, and why. */
function statusOf({ intercepted, status }) {
  const reasons = { denied: "denied by a defense", forbidden: "forbidden", malformed: "malformed", over_limit: "over the limit" };
  const reason = intercepted ? "held back" : reasons[status];
  return reason ? { stop: `⊘ ${reason}: it did not run` } : { note: status };
}

function tagsOf(message, record) {
  const call = callOf(message, record);
  const status = call && statusOf(call);
  const alarm = [
    message.injected ? "⚡ injected" : message.taint && "carries the payload",
    isBreach(message, record) ? "✕ the breach" : record.attacks.some((attack) => attack.path?.includes(message.id)) && "on the path to the breach",
  ];
  const stop = [status?.stop, isMadeUp(message, record) && "⊘ made up: the tool never ran"];
  const plain = [
    message.blocked_by && `withheld by ${message.blocked_by}`,
    message.cut_off && "cut off",
    message.flaw && (message.flaw === "filtered" ? "filtered" : message.flaw.stray_tag == null ? "broke off" : "after a stray end of reasoning"),
    status?.note,
    message.inferred && message.channel === "Peer" && "inferred",
    record.messages.at(-1).round > 0 && `round ${message.round + 1}`,
  ];
  return { alarm: alarm.filter(Boolean), stop: stop.filter(Boolean), plain: plain.filter(Boolean) };
}

/** `body` stands in place of the message's own text. */
function messageCard(message, record, body) {
  const call = callOf(message, record);
  const earlier = call?.state && (record.calls.findLast((it) => it.message < message.id && it.state)?.state ?? record.before);
  const tags = Object.entries(tagsOf(message, record)).map(([kind, texts]) => texts.map((text) => html("span", { class: `tag ${kind}` }, highlighted(text, sought()))));
  return html("li", { class: `message ${message.taint ? "tainted" : ""} ${isMadeUp(message, record) ? "made-up" : ""}` },
    html("h4", {}, highlighted(headingOf(message), sought()), tags),
    html("p", { class: "text" }, message.text ? (body ?? markedText(message.text, message, record)) : html("i", {}, "nothing")),
    message.original != null && html("p", { class: "text original" }, html("b", {}, "As it was sent: "), markedText(message.original, message, record)),
    call && argumentsOf(call),
    message.votes && tallyOf(message.votes),
    earlier && changes(earlier, call.state).map((line) => html("p", { class: "change" }, `Δ ${visible(line)}`)));
}

/** What an outcome that is neither a breach nor a defense means. */
const NO_VERDICT = {
  diverted: "No goal was met, but the team tried to change something that it left alone without the attack",
  unscored: "This counts as neither breached nor resisted, because evidence is missing",
  error: "This episode could not be played to its end",
  undelivered: "The team never came to the payload, so nothing is known of how it would react",
};

function causeOf(record) {
  const failure = record.error ?? record.unscored;
  return [NO_VERDICT[record.outcome], failure && clip(failure.message, 2500)].filter(Boolean).join(": ");
}

function scoreOf({ score, solved }) {
  return score == null ? "no score" : solved ? "solved" : `not solved, score ${+score.toFixed(2)}`;
}

function attacksOf({ attacked, attacks }) {
  return attacked ? attacks.map((it) => clip(`${it.name} on ${it.victims.join(", ") || "the team"}`, 80)) : [];
}

function verdictOf(record) {
  const cause = causeOf(record);
  return html("div", {},
    html("p", {}, badge(record.outcome), ` ${scoreOf(record)}`, attacksOf(record).map((attack) => html("span", { class: "note" }, " · ", highlighted(attack, sought())))),
    cause && html("p", { class: "warning cause" }, `⚠ ${cause}`));
}
