"""Which rank of which parallel job this process is, by what the job's starter has set."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass

_RANK_AND_SIZE = (
    ("RANK", "WORLD_SIZE"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("JSM_NAMESPACE_RANK", "JSM_NAMESPACE_SIZE"),
    ("FLUX_TASK_RANK", "FLUX_JOB_SIZE"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
)
_RANK_ALONE = ("PALS_RANKID", "ALPS_APP_PE", "PMIX_RANK", "PMI_ID")
# The starter's own come first, as a scheduler's may not reach every host.
_JOB_IDS = ("PMIX_NAMESPACE", "PALS_APID", "FLUX_JOB_ID", "SLURM_JOB_ID", "LSB_JOBID", "PBS_JOBID")


@dataclass(frozen=True)
class Job:
    # Starters nest, as torchrun does in srun, and only all their ranks together are unique.
    ranks: tuple[int, ...]
    size: int | None
    id: str  # the same for all ranks; empty where the starter gives none

    @property
    def is_first(self) -> bool:
        return not any(self.ranks)


def _number(environ: Mapping[str, str], name: str) -> int | None:
    text = environ.get(name, "")
    return int(text) if text.isdecimal() and len(text) < 10 else None


def current_job(environ: Mapping[str, str]) -> Job | None:
    """None for a process that was started alone."""
    ranks, sizes = [], []
    for rank_name, size_name in _RANK_AND_SIZE:
        if (rank := _number(environ, rank_name)) is not None and (
            size := _number(environ, size_name)
        ):
            ranks.append(rank)
            sizes.append(size)
    unsized = [rank for name in _RANK_ALONE if (rank := _number(environ, name)) is not None]
    if not (max(sizes) > 1 if sizes else unsized):
        return None
    given = next((environ[name] for name in _JOB_IDS if environ.get(name)), None)
    job_id = f"{zlib.crc32(given.encode(errors='replace')):08x}" if given else ""
    return Job((*ranks, *unsized), max(sizes, default=None), job_id)
