"""Transports move bytes to and from the pipeline, and do nothing else."""
