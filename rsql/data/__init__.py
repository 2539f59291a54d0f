"""A source with the user's choices, and the training sets that learners see of it."""
