"""Carry a plan out. `api.py` is the way in, and `schedule.py` takes each cell through the protocol.

An *executor* does the jobs: in this process, in local workers (`worker.py`), or on a cluster (`cluster.py`). The store
(`store.py`) keeps what they find, so that a run can resume. `forecast.py` predicts how long the rest will take, both
for the progress line and for a dry run (`preview.py`).
"""
