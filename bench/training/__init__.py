"""Training: from a recipe and a stack of defenses to a predictor that can be served.

Read the modules in this order:

- `recipe` and `step` describe one training run, and `defense` is the class that changes such descriptions.
- `module` is the LightningModule that defines what a run does, and `lightning` runs it.
- `fast_loop` and `fused_step` are its faster twins, for recipes without callbacks.
- `fitting` trains all the runs that a stack of defenses asks for. Other folders call its `train_defended`.
"""
