"""Each cluster's rule beside the best node of a decision tree, in process."""

import gzip

import numpy as np
from sklearn.tree import DecisionTreeClassifier

from benchmarks.bench import compared, core_fit, public, race
from service.core import fitting
from service.core.explain.rules import find_rules, measure
from service.core.kernels.rules import MOST_CONDITIONS
from service.core.rows import Points
from service.schemas.options import SelectOptions
from service.tables.recipe import learn
from tests.tables.direct import allowance, read

K = 5


def best_nodes(X, labels):
    """The precision and recall of the best node in a tree of each cluster against the rest."""
    figures = []
    for cluster in range(K):
        tree = DecisionTreeClassifier(max_depth=MOST_CONDITIONS, random_state=0)
        nodes = tree.fit(X, labels == cluster).tree_
        precisions = nodes.value[:, 0, 1]
        hits = precisions * nodes.n_node_samples
        best = np.argmax(hits / (nodes.n_node_samples + hits[0]))
        figures.append((precisions[best], hits[best] / hits[0]))
    return figures


def contest(path, **options):
    """The two timings, and the peer's mean precision and recall followed by Partita's."""
    body = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    table = read(body, "xlsx" if path.suffix == ".xlsx" else "csv")
    _, dataset = learn(table, SelectOptions(**options), allowance())
    found = core_fit(dataset.values, k=K)
    labelling = fitting.label(found.rows, found.state)
    points = Points(dataset.in_input_units, None)
    labels = labelling.assignment.labels
    peer, ours = race(
        lambda _: best_nodes(points.values, found.labels),
        lambda _: measure(points, labels, find_rules(points, labelling, np.arange(points.d))),
    )
    own = [(rule.precision, rule.recall) for rule in ours.result[0]]
    return peer, ours, [*np.mean(peer.result[0], axis=0), *np.mean(own, axis=0)]


def rules():
    times = "CART's time", "Partita's time", "Speed"
    yield "Table", "CART's precision", "Recall", "Partita's precision", "Recall", *times

    def mean_row(name, figures):
        return f"**{name}**", *(f"**{mean:.3f}**" for mean in np.mean(figures, axis=0)), "", "", ""

    every = []
    for path in sorted(public("tables").iterdir()):
        peer, ours, figures = contest(path)
        every.append(figures)
        shown = (f"{figure:.2f}" for figure in figures)
        yield path.name.partition(".")[0], *shown, *compared(peer, ours)
    yield mean_row("Mean", every)
    others = [contest(path, exclude=["reference"])[2] for path in public("classes").iterdir()]
    yield mean_row(f"Mean of the {len(others)} tables with classes", others)


SUITES = [rules]
