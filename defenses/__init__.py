"""The built-in defenses, one in each file.

They use only the public API of `bench`, so any of them can be copied as the start of a defense of your own. A file that
you add to this folder is found as a plug-in. docs/writing-a-defense.md explains the methods that they override.

A *member* is a graph that a model was given to learn from. A defense tries to hide which graphs those were.
*Public* graphs are unlabelled ones that need no hiding. A *stack* is several defenses used together. The *suite* holds
the settings of a benchmark, such as its epochs and learning rate, with which the undefended model is trained.

A defense overrides `configure` to change one training, `fit` to choose which trainings happen, or `serve` to change the
answers. `label_smoothing`, `dmp` and `output_noise` are short examples of the three. Its fields are its parameters, and
these class attributes describe it:

- `name` is what a command calls it. `title`, `summary` and `source` are shown in reports.
- `version` is raised whenever its results change, so that saved results are measured again.
- `ranges` says where `leakboard tune` looks for each parameter's value.
- `dp_safe` says that it keeps the epsilon of DP-SGD when the two are stacked.
- `any_label` says that it also works when the labels are numbers or yes/no tasks.
- `takes_yes_no` says that it works for yes/no tasks, though not for numbers.
- `needs_public` says that it reads public graphs.
- `needs_edges` and `needs_vectors` say that it suits only a model that reads edges, or only `mlp`.
- `designed_on` names the datasets on which one of Leakboard's own methods was designed.
"""
