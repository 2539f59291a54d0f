"""Which few attributes are enough (ours), by the additive model's loss on held-out rows."""
