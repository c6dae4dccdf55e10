"""The plain twins of the fast paths: what a competent PyG user would write."""

import tempfile

import numpy as np
import pytorch_lightning as pl
import torch
import torch.nn.functional as F
from scipy.linalg import fractional_matrix_power
from scipy.optimize import linprog
from sklearn.ensemble import ExtraTreesClassifier
from torch_geometric.loader import DataLoader
from torch_geometric.nn import global_add_pool, global_max_pool, global_mean_pool
from torch_geometric.utils import coalesce

READOUTS = {"mean": global_mean_pool, "sum": global_add_pool, "max": global_max_pool}


def logits(model, x, edge_index, batch, edge_attr=None):
    """The model's own PyG layers, called directly."""
    gine = hasattr(model, "encoder")
    x = model.encoder(x) if gine else x
    for conv in model.convs:
        x = (conv(x, edge_index, edge_attr) if gine else conv(x, edge_index)).relu()
    return model.head(READOUTS[getattr(model, "readout", "mean")](x, batch))


def perturbed_copies(graph, copies, scaler, low=0.1, high=0.5):
    """Algorithm 1 of the GLO-MIA paper."""
    mask = graph.x != 0
    clones = []
    for _ in range(copies):
        clone = graph.clone()
        size = torch.empty(int(mask.sum())).uniform_(low * scaler, high * scaler)
        clone.x[mask] += torch.where(torch.rand_like(size) < 0.5, size, -size)
        clones.append(clone)
    return clones


@torch.no_grad()
def log_probs(model, graphs):
    model.eval()
    batches = DataLoader(graphs, batch_size=64)
    return torch.cat([logits(model, b.x, b.edge_index, b.batch, b.edge_attr) for b in batches]).double().log_softmax(1)


class Classifier(pl.LightningModule):
    def __init__(self, model, lr):
        super().__init__()
        self.model, self.lr = model, lr

    def training_step(self, batch):
        return F.cross_entropy(logits(self.model, batch.x, batch.edge_index, batch.batch, batch.edge_attr), batch.y)

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), lr=self.lr)


def train(model, graphs, epochs, lr=0.01, batch_size=64, callbacks=()):
    with tempfile.TemporaryDirectory() as folder:
        trainer = pl.Trainer(
            accelerator="cpu",
            max_epochs=epochs,
            callbacks=list(callbacks),
            logger=False,
            enable_checkpointing=False,
            enable_progress_bar=False,
            enable_model_summary=False,
            default_root_dir=folder,
        )
        trainer.fit(Classifier(model.train(), lr), DataLoader(graphs, batch_size=batch_size, shuffle=True))
    return model


def per_graph_gradients(model, graphs):
    """For each parameter, [graphs, *shape]."""
    rows = []
    for graph in graphs:
        loss = F.cross_entropy(
            logits(model, graph.x, graph.edge_index, torch.zeros(len(graph.x), dtype=int), graph.edge_attr), graph.y
        )
        rows.append(torch.autograd.grad(loss, list(model.parameters())))
    return [torch.stack(column) for column in zip(*rows, strict=True)]


def private_step(model, private_optimizer, graphs):
    private_optimizer.zero_grad()
    for parameter, gradients in zip(model.parameters(), per_graph_gradients(model, graphs), strict=True):
        parameter.grad_sample = gradients
    private_optimizer.step()


def without_nodes(graph, count):
    return graph.subgraph(torch.randperm(graph.num_nodes)[count:].sort().values)


def renumbered(graph):
    order = torch.randperm(graph.num_nodes)
    return graph.clone().update({"x": graph.x[order], "edge_index": coalesce(order.argsort()[graph.edge_index])})


def without_edges(graph, share):
    pairs = graph.edge_index[:, graph.edge_index[0] < graph.edge_index[1]]
    kept = pairs[:, torch.randperm(pairs.shape[1])[max(round(share * pairs.shape[1]), 1) :]]
    return graph.clone().update({"edge_index": coalesce(torch.cat([kept, kept.flip(0)], 1))})


def nearest(points, y, count):
    """For each point the closest others, those of its own class first."""

    def order(i):
        others = (j for j in range(len(y)) if j != i)
        return sorted(others, key=lambda j: (y[j] != y[i], np.linalg.norm(points[j] - points[i]), j))

    return np.array([order(i)[:count] for i in range(len(y))])


def frontier(kept, leakage, undefended, level):
    kept, leakage = [0, 1, *kept], [0.5, undefended, *leakage]
    return linprog(leakage, [[-each for each in kept]], [-level], [[1] * len(kept)], [1]).fun


def regress(rows, target, damping):
    """Ridge coefficients, and each row's z-score under the noise that the other rows leave."""
    rows = rows / np.linalg.norm(rows, axis=1, keepdims=True)
    scores = []
    for i, row in enumerate(rows):
        others = np.delete(rows / np.sqrt(damping)[:, None], i, axis=0)
        precision = np.linalg.inv(np.eye(len(row)) + others.T @ others)
        scores.append(row @ precision @ target / np.sqrt(row @ precision @ row))
    return np.linalg.solve(rows @ rows.T + np.diag(damping), rows @ target), scores / np.std(scores)


def attacker_steps(weights, batches, member, lr):
    """The weights of adv_reg's attacker, matrices and biases in turn, after a step of Adam on each batch."""
    weights = [torch.tensor(part, requires_grad=True) for part in weights]
    optimizer = torch.optim.Adam(weights, lr=lr)
    for rows in batches:
        for matrix, bias in zip(weights[:4:2], weights[1:4:2], strict=True):
            rows = (rows @ matrix + bias).relu()
        optimizer.zero_grad()
        F.mse_loss((rows @ weights[4] + weights[5]).sigmoid(), member).backward()
        optimizer.step()
    return torch.cat([part.detach().flatten() for part in weights])


def substitutes(x, others):
    """Each row in turn gets the unused one that is nearest to it, plus half of what the earlier ones missed."""
    chosen = []
    for i, row in enumerate(x):
        distance = (others - row - (x[:i].sum(0) - others[chosen].sum(0)) / 2).norm(dim=1)
        distance[chosen] = torch.inf
        chosen.append(int(distance.argmin()))
    return others[chosen]


def whitened_steps(layers, power, whiten_outputs):
    """Return each graph's step [graphs, weights] and the weights, as the attack on gradients regresses them."""

    def half_whitener(covariance):
        relative = covariance / covariance.diagonal().mean()
        return fractional_matrix_power(relative + 0.1 * np.eye(len(relative)), -0.25).real

    sizes = [np.sqrt(layer.gradients.double().square().mean(0).numpy()) for layer in layers]
    mean_size = np.concatenate([size.ravel() for size in sizes]).mean()
    rows = []
    vector = []
    for layer, size in zip(layers, sizes, strict=True):
        importance = size / (size + 0.3 * mean_size)
        steps = layer.gradients.numpy() * importance / (size / mean_size + 1e-3) ** power
        right = half_whitener(sum(step.T @ step for step in steps))
        left = np.eye(len(size))
        if whiten_outputs:
            left = half_whitener(sum(step @ right @ right @ step.T for step in steps))
        rows.append((left @ steps @ right).reshape(len(steps), -1))
        vector.append((left @ (layer.weights.numpy() * importance) @ right).ravel())
    return np.hstack(rows), np.concatenate(vector)


def forest_probabilities(members, graphs, **settings):
    """Return scikit-learn's own answers about `graphs`, from extra trees on the members' mean features and sizes."""

    def rows(some):
        return [[*graph.x.double().mean(0).tolist(), graph.num_nodes] for graph in some]

    forest = ExtraTreesClassifier(**settings).fit(rows(members), [int(graph.y) for graph in members])
    return forest.predict_proba(rows(graphs))
