"""The additive model (ours): Newton steps on sums by cell, smoothed as the evidence says."""
