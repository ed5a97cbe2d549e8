import numpy as np
import pytest
from scipy.spatial import Delaunay, KDTree

from service.report.colors import PALETTE, cluster_colors


def colored(labels, centers):
    points = np.random.default_rng(1).uniform(size=(2000, 2))
    positions = KDTree(centers).query(points)[1]
    return np.array(cluster_colors(labels, centers, points, positions)[:-1])


@pytest.mark.parametrize("k", [16, 50, 300])
def test_clusters_whose_cells_touch_differ(k):
    centers = np.random.default_rng(k).uniform(size=(k, 2))
    colors = colored(np.arange(k), centers)
    pairs = Delaunay(centers).simplices[:, [[0, 1], [1, 2], [2, 0]]].reshape(-1, 2)
    midpoints = centers[pairs].mean(axis=1)
    nearest = KDTree(centers).query(midpoints)[1]
    touching = pairs[(nearest[:, None] == pairs).any(axis=1)]
    assert len(touching) > k
    assert (colors[touching[:, 0]] != colors[touching[:, 1]]).all()


def test_few_clusters_all_differ_and_keep_their_labels_colours():
    colors = colored(np.array([0, 3, 15]), np.array([[0.0, 0], [0.5, 0.5], [1, 1]]))
    assert colors.tolist() == [PALETTE[0], PALETTE[3], PALETTE[1]]
