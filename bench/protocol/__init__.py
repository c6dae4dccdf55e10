"""What is measured, and in which steps. Start with `pipeline.py`, which is the protocol in one function.

A board's settings (`suite.py`) become a plan (`plan.py`). The plan has *workloads* (`workload.py`), each a dataset with
a model and a recipe, and a *cell* for each defense on each workload (`cell.py`). `cell_subject.py` fills in the
protocol's steps for a cell, and `jobs.py` holds the work that those steps hand out.
"""
