"""The two papers: Ahmad and Dey in `significance/` and `classifiers/`, and Caballero et al. in
`roughsets/`."""
