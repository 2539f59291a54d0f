"""The additive model (ours), and the selection of a few attributes by it.

It is a generalised additive model, fitted by backfitting with Newton steps on sums by cell (Hastie
and Tibshirani, 1990). Each term has a Gaussian prior, whose shape and variance are those with the
greatest marginal likelihood, or evidence (MacKay, 1992). A term is kept if its log Bayes factor
(Kass and Raftery, 1995) beats the prior odds against it (Scott and Berger, 2010). Pairs are
screened on the residuals of the single terms, as in GA²M (Lou, Caruana, Gehrke and Hooker, 2013).

Start at `solver.py`. `settings.py` has every number that shapes a fit.
"""
