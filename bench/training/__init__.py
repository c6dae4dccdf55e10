"""Training: from a recipe and a stack of defenses to a predictor that can be served.

A *member* is a graph that a model is given to learn from. A *run* is one training of a model, and a *recipe* describes
it. A *stack* is a list of defenses that are used together, and may ask for several runs. A *target* is what a stack
makes of one set of members, and is what gets attacked. A *predictor* is a function from graphs to log-probabilities.
The *store* is the cache on disk of trained weights, which is reached through a function called a *memo*.

Read these modules first, in this order:

- `recipe` and `step` describe one run, and `defense` is the class that changes such descriptions.
- `module` is the LightningModule that defines what a run does, and `lightning` runs it.
- `fast_loop`, `fused_step` and `mlp_step` are its faster twins, for recipes without callbacks.
- `fitting` trains all the runs that a stack asks for, through `runs`. Other folders call its `train_defended`, and get
  back what `fitted` defines.

The others serve those:

- `model_builder`, `batches`, `collate` and `step_adapters` prepare a run's model, batches and step.
- `schedule` has the default settings of `mlp`, which depend on the number of its members.
- `per_graph`, `clipping`, `accounting` and `guarantee` compute private gradients and their epsilon.
- `provenance`, `public` and `edge_features` watch what a defense does with the graphs that it is given.
- `label_ops` has what a defense does with labels and answers, for each kind of label.
- `no_effect` and `trajectory` recognise a defense that changes nothing.
- `seeded` and `digests` make a run repeatable, and `epoch_limit` cuts it short.
"""
