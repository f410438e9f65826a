import os
import threading
import time

import psutil
import pytest
from distributed import Client, LocalCluster

import oocore
from oocore import OocoreError
from oocore.cluster import ledger, resident
from oocore.cluster.connecting import connect
from oocore.cluster.ledger import Ledger, Sums
from oocore.options import Work


def listening():
    family = [psutil.Process(), *psutil.Process().children(recursive=True)]
    return {link.laddr for member in family for link in member.net_connections() if link.status == psutil.CONN_LISTEN}


@pytest.mark.parametrize("processes", [1, 2])
def test_the_embedded_cluster_is_private_and_is_gone_afterwards(processes, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    before = listening()
    with connect(Work(processes=processes, threads=1, progress=True)) as cluster:
        assert {address.ip for address in listening() - before} == {"127.0.0.1"}
        address, pids = cluster.client.scheduler.address, set(cluster.client.run(os.getpid).values())
        if processes == 1:
            assert address.startswith("inproc://")
        else:
            with pytest.raises((OSError, TypeError)):
                Client(address.replace("tls", "tcp"), timeout=1)
    assert listening() <= before
    assert "OMP_NUM_THREADS" not in os.environ
    assert not any(map(psutil.pid_exists, pids - {os.getpid()}))


def test_the_current_client_is_used_left_open_and_left_clean(themed):
    addresses = {"dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=2, processes=False, protocol="tcp", host="127.0.0.1", **addresses) as cluster,
        Client(cluster) as client,
    ):
        oocore.LDA(topics=2, epochs=2).fit(themed)
        assert len(client.get_events("oocore-loss")) >= 2
        assert not cluster.scheduler.plugins["oocore-ledger"].accounts
        assert not resident._residences


def test_the_ledger_counts_a_partition_once_and_forgets_old_attempts(client):
    with connect(Work(client=client)) as cluster:
        account = Ledger(cluster)

        def report(attempt, partition, loss):
            client.submit(ledger.report, cluster.run, attempt, 0, partition, Sums(loss, 2**40), pure=False).result()

        account.open(1, plan := {"title": "", "epochs": 1, "entries": 1}, [], Sums())
        report(1, 5, 100.0)
        account.open(2, plan, [], Sums(0.25, 1))
        for attempt, partition, loss in [(2, 0, 2.0**40), (2, 1, 0.5), (2, 1, 0.5), (1, 6, 100.0)]:
            report(attempt, partition, loss)
        assert account.total(0) == Sums(2**40 + 0.75, 2**41 + 1)
        account.close("finished")


def test_local_settings_are_refused_beside_a_scheduler_and_checked_without_one(themed):
    for options, message in [
        ({"scheduler": "tcp://127.0.0.1:1", "threads": 2}, "--threads cannot go with --scheduler"),
        ({"memory_limit": "lots"}, "--memory-limit must be"),
        ({"memory_limit": "1MB"}, "at least"),
    ]:
        with pytest.raises(OocoreError, match=message):
            oocore.Word2Vec(**options).fit(themed)


def test_a_model_that_cannot_fit_is_refused_with_the_figures(convert):
    corpus = convert(" ".join(f"w{number}" for number in range(100_000)))
    for model, size in [(oocore.Word2Vec(dim=1000), "806.4 MB"), (oocore.LDA(topics=2000, threads=2), "6.4 GB")]:
        with pytest.raises(OocoreError, match=f"100,000 words .* needs {size} .* has 500.0 MB"):
            model.set_params(memory_limit="500MB").fit(corpus)


def test_workers_with_another_version_or_no_view_of_the_corpus_are_named(themed, processes):
    odd = min(processes.nthreads())

    def change(version, blind):
        import oocore
        from oocore.store.location import Location

        oocore.__version__ = version
        Location.real_exists = getattr(Location, "real_exists", Location.exists)
        Location.exists = (lambda self: False) if blind else Location.real_exists

    try:
        for state, message in [
            (("0.0.1", False), f"{odd} has 0.0.1"),
            ((oocore.__version__, True), f"cannot see .*: {odd}\\."),
        ]:
            processes.run(change, *state, workers=[odd])
            with pytest.raises(OocoreError, match=message):
                oocore.LDA(client=processes).fit(themed)
    finally:
        processes.run(change, oocore.__version__, False, workers=[odd])


def test_fits_in_several_threads_do_not_disturb_each_other(themed):
    models = [oocore.LDA(topics=4, epochs=3, threads=1) for _ in range(3)]
    threads = [threading.Thread(target=model.fit, args=[themed]) for model in models]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert models[0].history_ == models[1].history_ == models[2].history_


def test_without_a_gpu_cuda_is_refused_with_the_mend_and_auto_uses_the_cpu(themed, client, monkeypatch):
    from oocore.models import devices

    monkeypatch.setattr(devices, "check_gpu", lambda: "the card's answer is wrong")
    with pytest.raises(OocoreError, match="--device cuda cannot be used: .*answer is wrong"):
        oocore.LDA(device="cuda").fit(themed)
    with pytest.warns(oocore.OocoreWarning, match="Using the CPU, because .*answer is wrong"):
        assert oocore.LDA(epochs=1).fit(themed).device_ == "cpu"


def test_a_compile_on_a_worker_is_announced_once(processes, capsys):
    def compile_something():
        import numba

        return numba.njit(lambda: 1)()

    with connect(Work(client=processes, progress=True)) as cluster:
        assert cluster.map(lambda _: compile_something(), range(4)) == [1] * 4
        said = ""
        assert any(time.sleep(0.1) or "Compiling" in (said := said + capsys.readouterr().err) for _ in range(100))
    assert (said + capsys.readouterr().err).count("Compiling") == 1
