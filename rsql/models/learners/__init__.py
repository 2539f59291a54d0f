"""Each learner takes a training set's sums, and gives a model."""
