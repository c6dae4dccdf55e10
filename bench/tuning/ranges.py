"""Where the built-in defenses are tuned. They are kept here, so that changing one changes no `defense_hash`."""

RANGES = {
    "adv_reg": "strength=log(0.3, 30), holdout=linear(0.1, 0.5)",
    "convex_concave": "alpha=log(0.001, 0.5), concave=['exponential', 'quadratic']",
    "dmp": "temperature=log(0.5, 20), share=linear(0.4, 1)",
    "dp_sgd": "epsilon=log(4, 1e4), lr=log(0.003, 0.1), epochs=log(30, 300)",
    "drop_edge": "p=linear(0.05, 0.95)",
    "dropout": "p=linear(0.1, 0.95)",
    "early_stopping": "holdout=linear(0.05, 0.4), patience=log(3, 100)",
    "feature_noise": "sigma=log(0.1, 5)",
    "hamp": "gamma=linear(0.3, 0.99), alpha=log(1e-4, 0.1)",
    "label_smoothing": "alpha=linear(0.02, 0.95)",
    "memguard": "budget=linear(0.1, 2)",
    "mist": "strength=log(0.3, 30), parts=linear(2, 6)",
    "output_noise": "sigma=log(0.3, 30)",
    "randomized_smoothing": "sigma=log(0.1, 3)",
    "relax_loss": "alpha=log(0.1, 2), variant=['images', 'tables']",
    "selena": "withheld=linear(3, 20)",
    "split_ai": "withheld=linear(3, 20)",
    "subsample": "share=linear(0.1, 0.95)",
    "train_less": "epochs_share=log(0.01, 0.7), lr_share=log(0.05, 1)",
    "weight_decay": "strength=log(1e-4, 0.1)",
}
