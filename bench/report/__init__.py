"""Present a board to its readers, and keep the folder that it is saved in. Nothing here needs torch.

A *board* holds the results of a benchmark. Each of its *entries* is one setting of a defense on one *workload*, which
is a dataset with a model. A *method* is a defense with all of its settings.

`page.report_files` makes the web pages, the Markdown, the LaTeX and the figures. All start from `sections` (a board cut
into workloads), `glossary` (names for readers) and `findings` (what the board shows, in words).

- `site` fills in the `templates` of a board's pages, and `index` that of the front page of several boards. They use
  `ranking` (the table of methods), `entries` (the table of entries), `marks` (caveats), `values` (numbers as text),
  `plots` (utility against leakage as SVG), `commands` (how to reproduce) and `links` (the files' names).
- `drawing` makes the `figures` that are files of their own, for papers.
- `tables` has the tables as text, for the terminal, `markdown` and `latex`.

`output` decides which of those files to save, and when. It writes them through `folder`, which loses no earlier file.
`structures` finds the SMILES that must not stay in a folder that is shared.
"""
