"""Rough sets (Caballero et al.): dependency, measures, and the searches for reducts.

A set of attributes is a bit mask over their places in `Dataset.attributes`.
"""
