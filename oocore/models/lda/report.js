const topics = data.topics, [x, y] = [["x", 60, 500], ["y", 50, 400]].map(([axis, low, high]) => scale(topics.map((topic) => topic[axis]), low, high));
const coherence = (topic) => (topic.npmi === null ? "–" : topic.npmi.toFixed(3));
const [words, documents, label] = [make("div", { id: "words" }), make("div", { id: "documents" }), make("span", {})];
const slider = make("input", { type: "range", min: 0, max: 1, step: 0.1, value: 0.6, "aria-label": "relevance", oninput: () => choose(chosen) });
let chosen = topics[0];

const largest = topics[0].share, reach = Math.min(46, 170 / Math.sqrt(topics.length));
const circles = topics.map((topic) =>
  make("g", { class: "topic", transform: `translate(${x(topic.x)} ${y(topic.y)})`, onclick: () => choose(topic) },
    make("circle", { r: Math.max(3, reach * Math.sqrt(topic.share / largest)) }),
    make("text", { "text-anchor": "middle", y: 4 }, topics.length <= 100 ? String(topic.number) : ""),
    make("title", {}, topic.label)));
const rows = topics.map((topic) =>
  make("tr", { class: "link", onclick: () => choose(topic) }, cells("td", [String(topic.number), percent(topic.share), coherence(topic), topic.label])));

const charts = data.breakdowns.map(() => make("div", { class: "breakdown" }));

// The chosen topic stands out from the largest others, which can be clicked.
function sharesChart({ groups, positions, shares }) {
  const lines = [...topics.slice(0, 30).filter((topic) => topic !== chosen), chosen];
  const most = Math.max(...lines.map((topic) => Math.max(...shares[topic.number])));
  const x = scale(positions, 56, 520), y = scale([0, most], 195, 10), chart = make("svg", { viewBox: "0 0 560 220" });
  for (let step = 0; step <= 4; step++) chart.append(...gridLine(y((most * step) / 4), percent((most * step) / 4)));
  let free = 0;
  groups.forEach((group, at) => {
    if (x(positions[at]) < free) return;
    chart.append(make("text", { x: x(positions[at]), y: 213, "text-anchor": "middle" }, group));
    free = x(positions[at]) + 20 + 7 * group.length;
  });
  for (const topic of lines) {
    const points = shares[topic.number].map((share, at) => [x(positions[at]), y(share)]).join(" ");
    const look = topic === chosen ? "trend chosen" : "trend";
    chart.append(make("polyline", { points, class: look, onclick: () => choose(topic) }, make("title", {}, `${topic.number}: ${topic.label}`)));
  }
  return chart;
}

function drawBreakdown(breakdown, at) {
  const own = breakdown.shares[chosen.number];
  const drawing = breakdown.positions ? sharesChart(breakdown) : bars(breakdown.groups.map((group, row) => [group, own[row], percent(own[row])]));
  const rest = breakdown.hidden ? ` ${breakdown.hidden.toLocaleString("en")} documents are in groups that are not drawn.` : "";
  charts[at].replaceChildren(make("p", {}, `Topic ${chosen.number}'s share of the tokens.${rest}`), drawing);
}

function choose(topic) {
  chosen = topic;
  for (const nodes of [circles, rows]) nodes.forEach((node, at) => node.classList.toggle("chosen", topics[at] === topic));
  const relevance = ([, weight, overall]) => Math.log(weight) - (1 - slider.value) * Math.log(overall);
  const ranked = [...topic.words].sort((a, b) => relevance(b) - relevance(a)).slice(0, data.shown);
  label.replaceChildren(`Topic ${topic.number}: ${percent(topic.share)} of the tokens, coherence ${coherence(topic)}`);
  words.replaceChildren(bars(ranked.map(([word, weight]) => [word, weight, `${(100 * weight).toFixed(2)}%`])));
  documents.replaceChildren(make("table", {}, topic.documents.map(([name, share, start]) => make("tr", {}, cells("td", [name, percent(share), start])))));
  data.breakdowns.forEach(drawBreakdown);
}

main.append(
  ...heading(),
  columns(
    card("Topics", make("p", {}, "Near ones share words. Area is share of the tokens."), make("svg", { viewBox: "0 0 560 450" }, circles)),
    card(label, make("p", {}, "distinctive words ", slider, " frequent words"), words),
    ...data.breakdowns.map((breakdown, at) => card(breakdown.title, charts[at])),
    card("Its top documents", documents),
    lossCard(),
  ),
  card("All topics", make("div", { class: "scroll" }, make("table", {}, make("tr", {}, cells("th", ["topic", "share", "NPMI", "top words"])), rows))),
);
choose(chosen);
