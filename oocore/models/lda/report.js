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

function choose(topic) {
  chosen = topic;
  for (const nodes of [circles, rows]) nodes.forEach((node, at) => node.classList.toggle("chosen", topics[at] === topic));
  const relevance = ([, weight, overall]) => Math.log(weight) - (1 - slider.value) * Math.log(overall);
  const ranked = [...topic.words].sort((a, b) => relevance(b) - relevance(a)).slice(0, data.shown);
  label.replaceChildren(`Topic ${topic.number}: ${percent(topic.share)} of the tokens, coherence ${coherence(topic)}`);
  words.replaceChildren(bars(ranked.map(([word, weight]) => [word, weight, `${(100 * weight).toFixed(2)}%`])));
  documents.replaceChildren(make("table", {}, topic.documents.map(([name, share, start]) => make("tr", {}, cells("td", [name, percent(share), start])))));
}

main.append(
  ...heading(),
  columns(
    card("Topics", make("p", {}, "Near ones share words. Area is share of the tokens."), make("svg", { viewBox: "0 0 560 450" }, circles)),
    card(label, make("p", {}, "distinctive words ", slider, " frequent words"), words),
    card("Its top documents", documents),
    lossCard(),
  ),
  card("All topics", make("div", { class: "scroll" }, make("table", {}, make("tr", {}, cells("th", ["topic", "share", "NPMI", "top words"])), rows))),
);
choose(chosen);
