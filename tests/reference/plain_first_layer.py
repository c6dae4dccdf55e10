"""Plain twins of the attacks' regressions on molecules' vectors."""

import numpy as np
import torch


def kernel_with(vectors, others):
    """Return the scaled products of each of the `others` with each of the `vectors`, both centred on their own mean."""
    centred = vectors - vectors.mean(0)
    spreads = np.linalg.norm(centred, axis=0)
    scales = (spreads > 0) / np.sqrt(spreads + 0.1 * spreads.mean())
    scaled = centred * scales
    unit = (scaled**2).sum() / min(len(vectors), (spreads > 0).sum())
    return (others - others.mean(0)) * scales @ scaled.T / unit


def kernel_regression(vectors, values, damping):
    """Return the fitted values and the deconvolved ones, through the matrix of all pairs of molecules."""
    kernel = kernel_with(vectors, vectors)
    system = kernel + damping * np.eye(len(kernel))
    fitted = kernel @ np.linalg.solve(system, values - values.mean(0))
    return values.mean(0) + fitted, np.linalg.solve(system, fitted)


def traced_back(vectors, public_vectors, answers, teacher_damping, pattern_damping):
    """Return the coefficient of each molecule's pattern in the public answers, from the patterns themselves."""
    teacher_system = kernel_with(vectors, vectors) + teacher_damping * np.eye(len(vectors))
    patterns = kernel_with(vectors, public_vectors) @ np.linalg.inv(teacher_system)
    overlaps = patterns @ patterns.T
    system = overlaps + pattern_damping * overlaps.diagonal().mean() * np.eye(len(overlaps))
    return patterns.T @ np.linalg.solve(system, (answers - answers.mean(0)) / answers.std(0))


def first_layer_gradients(model, vectors, y):
    """Return each molecule's gradient of its margin for the first layer of a two-class model, by autograd."""
    gradients = []
    for vector, label in zip(torch.tensor(vectors), y, strict=True):
        logits = model(vector[None])[0]
        [gradient] = torch.autograd.grad(logits[label] - logits[1 - label], model.layers[0].weight)
        gradients.append(gradient.numpy())
    return np.array(gradients)
