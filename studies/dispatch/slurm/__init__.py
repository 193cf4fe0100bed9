"""SLURM: profiles, submission through submitit, and following jobs. No torch."""
