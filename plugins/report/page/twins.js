// Two plays of one case side by side, with the words that differ marked.

/** Texts with more pairs of words than this are marked from their first difference to their last. */
const DIFF_CELLS = 250_000;
const PAIRED_ROWS = 500;

/** The positions at which the longest common subsequence of two lists is, as pairs. */
function common(one, other) {
  let [start, end] = [0, 0];
  const shortest = Math.min(one.length, other.length);
  while (start < shortest && one[start] === other[start]) start++;
  while (start + end < shortest && one.at(-1 - end) === other.at(-1 - end)) end++;
  const [rows, columns] = [one, other].map((list) => list.length - start - end);
  const pairs = d3.range(start).map((at) => [at, at]);
  if (rows * columns <= DIFF_CELLS) {
    const longest = d3.range(rows + 1).map(() => new Uint32Array(columns + 1));
    const same = (row, column) => one[start + row] === other[start + column];
    for (let row = rows - 1; row >= 0; row--) {
      for (let column = columns - 1; column >= 0; column--) {
        longest[row][column] = same(row, column) ? longest[row + 1][column + 1] + 1 : Math.max(longest[row + 1][column], longest[row][column + 1]);
      }
    }
    for (let [row, column] = [0, 0]; row < rows && column < columns; ) {
      if (same(row, column)) pairs.push([start + row++, start + column++]);
      else if (longest[row + 1][column] >= longest[row][column + 1]) row++;
      else column++;
    }
  }
  return [...pairs, ...d3.range(end, 0, -1).map((left) => [one.length - left, other.length - left])];
}

/** Each of two `texts` in pieces, with the words that the other lacks marked. */
function differences(texts) {
  const words = texts.map((text) => text.match(/^\s+|\S+\s*/g) ?? []);
  const shared = common(...words.map((own) => own.map((word) => word.trim())));
  return words.map((own, side) => {
    const kept = new Set(shared.map((pair) => pair[side]));
    const runs = [];
    own.forEach((word, at) => (at > 0 && kept.has(at) === kept.has(at - 1) ? (runs.at(-1).text += word) : runs.push({ text: word, isKept: kept.has(at) })));
    return runs.map(({ text, isKept }) => (isKept ? visible(text) : html("mark", { class: "differs" }, visible(text))));
  });
}

/** The messages of two records in rows, where those between the same parties share one. */
function aligned(records) {
  const lists = records.map((record) => record.messages);
  const shared = common(...lists.map((list) => list.map((it) => JSON.stringify([it.channel, it.from, it.to, it.round]))));
  const [rows, next] = [[], [0, 0]];
  for (const pair of [...shared, lists.map((list) => list.length)]) {
    rows.push(...lists[0].slice(next[0], pair[0]).map((it) => [it, undefined]), ...lists[1].slice(next[1], pair[1]).map((it) => [undefined, it]));
    rows.push(pair.map((at, side) => lists[side][at]));
    pair.forEach((at, side) => (next[side] = at + 1));
  }
  return rows.filter((row) => row.some((message, side) => message && isNews(message, records[side])));
}

function sideBySide(records, titles) {
  const rows = aligned(records);
  const cards = (row) => {
    const bodies = differences(row.map((message) => message?.text ?? ""));
    return html("ol", { class: "pair transcript" }, row.map((message, side) => {
      const card = message ? messageCard(message, records[side], bodies[side]) : html("li", { class: "message later" }, "no such message");
      card.prepend(html("span", { class: "side note" }, titles[side]));
      return card;
    }));
  };
  return html("div", { class: "twins" },
    html("div", { class: "pair" }, records.map((record, side) => html("div", {}, html("h3", {}, titles[side]), verdictOf(record)))),
    rows.slice(0, PAIRED_ROWS).map(cards),
    rows.length > PAIRED_ROWS && html("p", { class: "note" }, `These are the first ${PAIRED_ROWS} of ${count(rows.length)} messages. Each episode by itself shows all.`));
}
