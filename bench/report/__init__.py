"""Present a board to its readers, and keep the folder that it is saved in. Nothing here needs torch.

A *board* holds the results of a benchmark. Each of its *entries* is one setting of a defense on one *workload*, which
is a dataset with a model. A *method* is a defense with all of its settings.

`page.report_files` makes the web page, the Markdown, the LaTeX and the figures. They are built from `sections` (a board
cut into workloads), `tables` (its values as text), `findings` (what they show, in words) and `figures` (its plots).

`output` decides which of those files to save, and when. It writes them through `folder`, which loses no earlier file.
`structures` finds the SMILES that must not stay in a folder that is shared.
"""
