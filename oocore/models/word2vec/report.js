const values = Int8Array.from(atob(data.vectors), (character) => character.charCodeAt(0));
const places = new Map(data.words.map((word, row) => [word, row]).reverse());

function dot(a, b) {
  let sum = 0;
  for (let at = 0; at < data.dim; at++) sum += values[a * data.dim + at] * values[b * data.dim + at];
  return sum;
}

const norms = data.words.map((_, row) => Math.sqrt(dot(row, row)) || 1);
const search = make("input", { type: "search", placeholder: "A word", "aria-label": "word", oninput: () => show(search.value) });
const results = make("div", { id: "neighbours" });

// Commoner words come first, and a label that would cover an earlier one is shown as a dot.
const [x, y] = [[0, 35, 565], [1, 14, 610]].map(([axis, low, high]) => scale(data.map.map((spot) => spot[axis]), low, high));
const taken = [];
const labels = data.map.map(([across, down, row]) => {
  const word = data.words[row], box = { x: x(across), y: y(down), half: 3.3 * Math.min(word.length, 20) + 1 };
  const free = !taken.some((other) => Math.abs(other.x - box.x) < other.half + box.half && Math.abs(other.y - box.y) < 11);
  if (free) taken.push(box);
  const shape = { class: "word", x: box.x, y: box.y, "text-anchor": "middle", opacity: free ? 1 : 0.3, onclick: () => choose(word) };
  return make("text", shape, free ? word.slice(0, 20) : "·", make("title", {}, word));
});

function show(typed) {
  const row = places.get(typed) ?? places.get(typed.trim().toLowerCase());
  if (row === undefined) {
    const starts = data.words.filter((word) => word.startsWith(typed.trim())).slice(0, 12);
    const links = starts.map((word) => make("div", { class: "link", onclick: () => choose(word) }, word));
    return results.replaceChildren(make("p", {}, `Not among the ${data.words.length.toLocaleString("en")} words on this page.`), ...links);
  }
  const scored = data.words.map((word, other) => [word, dot(row, other) / (norms[row] * norms[other]), other]);
  const nearest = scored.filter(([, , other]) => other !== row).sort((a, b) => b[1] - a[1]).slice(0, 12);
  const lit = new Set([row, ...nearest.map(([, , other]) => other)]);
  labels.forEach((label, at) => label.classList.toggle("chosen", lit.has(data.map[at][2])));
  results.replaceChildren(bars(nearest.map(([word, cosine]) => [word, cosine, cosine.toFixed(2)]), choose));
}

function choose(word) {
  search.value = word;
  show(word);
}

main.append(
  ...heading(),
  columns(card("Frequent words", make("svg", { viewBox: "0 0 600 620" }, labels)), make("div", {}, card("Nearest words", search, results), lossCard())),
);
choose(data.words[data.map[data.map.length >> 1][2]]);
