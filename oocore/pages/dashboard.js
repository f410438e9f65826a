const rate = (words) => (words >= 1e6 ? `${(words / 1e6).toFixed(2)} M` : `${(words / 1e3).toFixed(1)} k`);
const clock = (seconds) => `${Math.floor(seconds / 3600)}:${new Date(1000 * seconds).toISOString().slice(14, 19)}`;

const ACTIVITIES = ["training", "exchange", "waiting"];

function workerTable(workers) {
  const row = ([address, worker]) => {
    const parts = ACTIVITIES.map((name) => make("div", { class: name, style: `width:${100 * worker[name]}%` }));
    const shares = ACTIVITIES.map((name) => percent(worker[name]));
    return make("tr", {}, cells("td", [address, rate(worker.rate), make("div", { class: "shares" }, parts), ...shares]));
  };
  const headings = ACTIVITIES.map((name) => make("th", {}, make("span", { class: `key ${name}` }), name));
  const head = make("tr", {}, cells("th", ["worker", "words/s", "share of its time"]), headings);
  return make("table", { class: "workers" }, head, Object.entries(workers).map(row));
}

function eventList(events) {
  if (!events.length) return make("p", {}, "No worker has joined or left.");
  const row = ({ seconds, worker, event }) => make("tr", {}, cells("td", [clock(seconds), `${worker} ${event}`]));
  return make("table", { class: "events" }, events.map(row));
}

function runView(run) {
  const total = Object.values(run.workers).reduce((sum, worker) => sum + worker.rate, 0);
  const left = run.status === "training" && run.seconds_left !== null ? `${clock(run.seconds_left)} left` : run.status;
  return card(
    run.title,
    make("p", { class: "status" }, `${run.done.toFixed(1)} of ${run.epochs} epochs · ${rate(total)} words/s · ${left}`),
    make("progress", { value: run.done, max: run.epochs }),
    columns(
      make("div", {}, make("h2", {}, "Loss, in nats"), lossChart(run.history, run.epochs)),
      make("div", { class: "scroll" }, make("h2", {}, "Comings and goings"), eventList(run.events)),
    ),
    make("div", { class: "scroll" }, workerTable(run.workers)),
  );
}

const notice = make("p", {}), runs = make("div", {});
main.append(make("h1", {}, "oocore"), notice, runs);

async function refresh() {
  try {
    const views = await (await fetch("oocore.json")).json();
    runs.replaceChildren(...views.map(runView));
    notice.replaceChildren(views.length ? "Sums from the scheduler's ledger. " : "No run yet. ", make("a", { href: "status" }, "Dask's own pages"));
  } catch {
    notice.replaceChildren("The scheduler no longer answers. This is the last that it showed.");
  }
  setTimeout(refresh, 1000);
}
refresh();
