"""Fair comparisons of methods: planned, run and stored."""

from thalweg.study.comparison import Study, compare
from thalweg.study.tasks import Task

__all__ = ["Study", "Task", "compare"]
