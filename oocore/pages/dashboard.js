const rate = (words) => (words >= 1e6 ? `${(words / 1e6).toFixed(2)} M` : `${(words / 1e3).toFixed(1)} k`);
const clock = (seconds) => `${Math.floor(seconds / 3600)}:${new Date(1000 * seconds).toISOString().slice(14, 19)}`;

function runView(run) {
  const rates = Object.entries(run.rates), total = rates.reduce((sum, [, words]) => sum + words, 0);
  const left = run.status === "training" && run.seconds_left !== null ? `${clock(run.seconds_left)} left` : run.status;
  return card(
    run.title,
    make("p", { class: "status" }, `${run.done.toFixed(1)} of ${run.epochs} epochs · ${rate(total)} words/s · ${left}`),
    make("progress", { value: run.done, max: run.epochs }),
    columns(
      make("div", {}, make("h2", {}, "Loss, in nats"), lossChart(run.history, run.epochs)),
      make("div", { class: "scroll" }, make("h2", {}, "Words per second"), bars(rates.map(([worker, words]) => [worker, words, rate(words)]))),
    ),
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
