"""Which rank of which parallel job this process is, by what the job's starter has set."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass

# Slurm is last, since mpirun and torchrun pass on the variables of the step that they run in.
_RANK_AND_SIZE = (
    ("RANK", "WORLD_SIZE"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("JSM_NAMESPACE_RANK", "JSM_NAMESPACE_SIZE"),
    ("FLUX_TASK_RANK", "FLUX_JOB_SIZE"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
)
_RANK_ALONE = ("PALS_RANKID", "ALPS_APP_PE", "PMIX_RANK", "PMI_RANK", "PMI_ID")
_JOB_IDS = ("PMIX_NAMESPACE", "PALS_APID", "FLUX_JOB_ID", "SLURM_JOB_ID", "LSB_JOBID", "PBS_JOBID")


@dataclass(frozen=True)
class Job:
    rank: int
    size: int | None
    id: str  # the same for all ranks; empty where the starter gives none


def _number(environ: Mapping[str, str], name: str) -> int | None:
    text = environ.get(name, "")
    return int(text) if text.isdecimal() and len(text) < 10 else None


def current_job(environ: Mapping[str, str]) -> Job | None:
    """None for a process that was started alone."""
    ids = " ".join(environ.get(name, "") for name in _JOB_IDS).strip()
    job_id = f"{zlib.crc32(ids.encode(errors='replace')):08x}" if ids else ""
    alone = False
    for rank_name, size_name in _RANK_AND_SIZE:
        rank, size = _number(environ, rank_name), _number(environ, size_name)
        if rank is not None and size is not None and rank < size:
            if size > 1:
                return Job(rank, size, job_id)
            alone = True
    ranks = (_number(environ, name) for name in _RANK_ALONE if not alone)
    return next((Job(rank, None, job_id) for rank in ranks if rank is not None), None)
