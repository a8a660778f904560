# shellcheck shell=sh disable=SC2034
# The launchers' programs, by the names that their processes have. The webhook reads this file too.

# What an author's command calls.
LAUNCHERS='mpirun mpiexec orterun prterun deepspeed horovodrun torchrun accelerate pdsh'
# What an MPI launcher starts on each host. It is the parent of that host's ranks, and reports their statuses.
MPI_DAEMONS='orted prted hydra_pmi_proxy pmi_proxy'
# Other processes between a launcher and its ranks.
LAUNCHER_PARTS='ssh prte hydra_bstrap_pr pt_elastic time'
# Launchers that run as `python -m MODULE`.
LAUNCHER_MODULES='deepspeed.launcher. torch.distributed.run torch.distributed.launch'
