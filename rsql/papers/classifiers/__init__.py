"""Ahmad and Dey's likelihood classifier and nearest neighbours, and naive Bayes beside them."""
