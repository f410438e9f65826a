const main = document.querySelector("main");
const SVG = new Set(["svg", "g", "text", "circle", "line", "polyline", "title"]);

// Children that are strings become text nodes, so no word can be taken for markup.
function make(tag, attributes, ...children) {
  const node = SVG.has(tag) ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node[name] = value;
    else node.setAttribute(name, value);
  }
  node.append(...children.flat());
  return node;
}

const card = (title, ...children) => make("section", { class: "card" }, make("h2", {}, title), ...children);
const columns = (...children) => make("div", { class: "columns" }, ...children);
const cells = (tag, values) => values.map((value) => make(tag, {}, value));
const percent = (share) => `${(100 * share).toFixed(1)}%`;

function scale(values, low, high) {
  const least = Math.min(...values), span = Math.max(...values) - least;
  return (value) => low + (high - low) * (span ? (value - least) / span : 0.5);
}

// Rows of [label, value, the value as text].
function bars(rows, onclick) {
  const most = Math.max(...rows.map(([, value]) => value), 1e-30);
  const row = ([label, value, shown]) => {
    const bar = make("div", { class: "bar", style: `width:${(100 * Math.max(value, 0)) / most}%` });
    return make("tr", onclick ? { class: "link", onclick: () => onclick(label) } : {}, cells("td", [label, bar, shown]));
  };
  return make("table", { class: "bars" }, rows.map(row));
}

const gridLine = (y, label) => [
  make("line", { class: "grid", x1: 56, x2: 545, y1: y, y2: y }),
  make("text", { x: 50, y: y + 4, "text-anchor": "end" }, label),
];

function lossChart(points, epochs) {
  const series = [["loss", "training", "var(--main)"], ["holdout_loss", "held out", "var(--second)"]]
    .map(([key, label, colour]) => ({ key, label, colour, points: points.filter((point) => key in point) }))
    .filter((line) => line.points.length);
  if (!series.length) return make("p", {}, "No loss yet.");
  const losses = series.flatMap((line) => line.points.map((point) => point[line.key]));
  const [least, most] = [Math.min(...losses), Math.max(...losses)];
  const x = scale([0, epochs], 56, 545), y = scale(losses, 185, 25), chart = make("svg", { viewBox: "0 0 560 225", class: "loss" });
  for (let step = 0; step <= 4; step++) {
    const loss = least + ((most - least) * step) / 4;
    chart.append(...gridLine(y(loss), loss.toFixed(3)));
  }
  for (let epoch = 0; epoch <= epochs; epoch += Math.ceil(epochs / 10)) {
    chart.append(make("text", { x: x(epoch), y: 204, "text-anchor": "middle" }, String(epoch)));
  }
  chart.append(make("text", { x: 300, y: 221, "text-anchor": "middle" }, "epoch"));
  series.forEach(({ key, label, colour, points }, place) => {
    const spots = points.map((point) => [x(point.epoch), y(point[key])]);
    chart.append(make("polyline", { points: spots.join(" "), fill: "none", stroke: colour, "stroke-width": 2 }));
    chart.append(...spots.slice(spots.length > 50 ? -1 : 0).map(([cx, cy]) => make("circle", { cx, cy, r: 2.5, fill: colour })));
    const legend = `${label} ${points.at(-1)[key].toFixed(4)}`;
    chart.append(make("text", { x: 545 - 130 * (series.length - 1 - place), y: 13, "text-anchor": "end", style: `fill:${colour}` }, legend));
  });
  return chart;
}

const heading = () => [make("h1", {}, document.title), make("p", {}, data.summary)];
const lossCard = () => card("Loss, in nats", lossChart(data.history.map((entry, at) => ({ ...entry, epoch: at + 1 })), data.history.length));
