"""The figures that the two papers print, by the names of our tables."""

# Ahmad and Dey, Table 2. The attributes kept; then the error of nearest neighbours, unweighted and
# weighted, on all attributes and on those kept. Its "Credit" has the 8 attributes of pima.
NEIGHBORS = {
    "iris": (2, 6.9, 6.6, 4.9, 4.8),
    "pima": (3, 32.7, 29.9, 29.9, 27.5),
    "wine": (9, 4.5, 3.3, 3.2, 2.9),
    "vehicle": (7, 33.7, 32.9, 34.9, 34.1),
    "ionosphere": (17, 25.8, 14.6, 22.5, 10.9),
    "segment": (11, 5.7, 2.9, 3.4, 2.5),
}

# Tables 3 and 4: the highest significance, the attributes kept, and the errors of the likelihood
# classifier, C4.5 and PEBLS.
CLASSIFIER = {
    "iris": (0.84, 2, 3.7, 6.7, 6.3),
    "australian": (0.71, 2, 14.4, 15.5, 17.8),
    "pima": (0.37, 3, 20.7, 27.0, 30.6),
    "hayes_roth": (0.34, 3, 18.1, 14.4, 14.5),
    "vote": (0.89, 2, 3.9, 3.0, 5.8),
    "wine": (0.62, 9, 5.8, 1.9, 3.6),
    "heart": (0.47, 10, 13.0, 30.1, 22.9),
    "vehicle": (0.45, 7, 38.0, 33.3, 39.5),
    "dna": (0.51, 18, 6.5, 7.6, 7.3),
}

# Table 5: the error with pairs.
PAIRS = {"hayes_roth": 16.2, "vehicle": 35.6, "dna": 5.3}

# Tables 6 and 7: the costly class, the other, Δ, and the penalty per 100 rows, with that of C4.5.
COSTS = {
    "heart": ("present", "absent", 0.35, 39.9, 78.1),
    "german_credit": ("bad", "good", 0.5, 53.2, 98.5),
}

# Caballero et al., Table 1: the length and number of reducts, for f1, f2 and f3.
UMDA = {
    "balloons": ((2, 1), (2, 1), (2, 1)),
    "iris": ((3, 4), (3, 4), (3, 4)),
    "hayes_roth": ((4, 1), (4, 1), (4, 1)),
    "bupa": ((3, 6.85), (3, 8), (3, 8)),
    "ecoli": ((3, 6.85), (3, 7), (3, 7)),
    "heart": ((3, 8), (3, 18), (3, 17)),
    "pima": ((3, 17), (3, 18.4), (3, 18.6)),
    "breast_cancer_wisconsin": ((4, 6.55), (4, 7.83), (4, 8)),
    "yeast": ((4, 2), (4, 2), (4, 2)),
    "dermatology": ((6.05, 10.15), (6, 14.9), (6, 47)),
    "lung_cancer": ((4.2, 9.55), (4, 15.95), (4, 38.6)),
}

# Table 2: the length of the reduct, for heuristics 1, 2 and 3.
RSREDUCT = {
    "balloons": (2, 2, 2),
    "iris": (3, 3, 3),
    "hayes_roth": (3, 3, 3),
    "bupa": (6, 6, 6),
    "ecoli": (5, 5, 5),
    "heart": (9, 9, 10),
    "pima": (8, 8, 8),
    "breast_cancer_wisconsin": (4, 4, 5),
    "yeast": (6, 6, 6),
    "dermatology": (8, 8, 9),
    "lung_cancer": (7, 7, 8),
    "led24": (9, 8, 9),
    "m_of_n": (6, 6, 6),
    "exactly": (11, 11, 11),
    "mushroom": (8, 8, 8),
    "german_credit": (14, 14, 15),
    "vote": (12, 11, 12),
}
