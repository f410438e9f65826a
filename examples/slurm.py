"""Train word vectors on a Slurm cluster that grows with the work. It needs `pip install dask-jobqueue`.

    python examples/slurm.py /shared/news.zarr /shared/vectors.zarr --interface ib0 --queue batch

Run it where `sbatch` works, with both paths on storage that every node sees. If it is stopped, run it again.
"""

import argparse
import shutil

from dask_jobqueue import SLURMCluster
from distributed import Client
from distributed.utils import get_ip_interface

import oocore

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("corpus")
parser.add_argument("model")
parser.add_argument("--interface", required=True, help="the network interface that joins the nodes")
parser.add_argument("--queue", help="Slurm's partition")
parser.add_argument("--cores", type=int, default=32, help="for each job")
parser.add_argument("--memory", default="64GB", help="for each job")
parser.add_argument("--jobs", type=int, default=16, help="at most this many at once")
parser.add_argument("--minutes", type=float, default=60, help="the time limit of a job")
parser.add_argument("--epochs", type=int, default=5)
options = parser.parse_args()

seconds = round(60 * options.minutes)
cluster = SLURMCluster(
    queue=options.queue,
    cores=options.cores,
    memory=options.memory,
    walltime=f"0:{seconds}",
    # The kernels release the GIL, so one process can use all of a job's cores. A nanny would slow its memory down.
    processes=1,
    nanny=False,
    # A worker retires well before Slurm would kill it, and so has time to hand its state over.
    worker_extra_args=["--lifetime", f"{0.8 * seconds}s", "--lifetime-stagger", f"{0.05 * seconds}s"],
    interface=options.interface,
    scheduler_options={"dashboard_address": f"{get_ip_interface(options.interface)}:0"},
)
with cluster, Client(cluster) as client:
    # oocore asks for as many workers as would finish the run in the target duration.
    cluster.adapt(minimum=0, maximum=options.jobs, target_duration=seconds / 6)
    checkpoint = f"{options.model}.checkpoint"
    model = oocore.Word2Vec(epochs=options.epochs, client=client, checkpoint=checkpoint, resume=True, progress=True)
    model.fit(options.corpus).save(options.model)
shutil.rmtree(checkpoint)
print(f"Saved {len(model.words_):,} vectors to {options.model}.")
