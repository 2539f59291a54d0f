"""What runs SQL. An engine knows no mathematics."""
