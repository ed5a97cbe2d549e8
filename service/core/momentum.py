"""Nesterov's (1983) momentum, for any algorithm that moves centres towards targets.

The strengths are empirical: more saves iterations on a long path, and overshoots a short one.
"""

KMEANS_MOMENTUM = 0.85  # many centres creep the same way for tens of iterations
BISECTING_MOMENTUM = 0.7  # two centres settle within a few
FUZZY_MOMENTUM = 0.6  # every row pulls on every centre, so an overshoot disturbs them all
MIXTURE_MOMENTUM = 0.8  # overlapping Gaussians creep too, and an overshoot is taken back
