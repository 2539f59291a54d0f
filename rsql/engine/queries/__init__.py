"""Pure builders of SQL. This is the only folder that imports sqlglot.

A query reads the table `source`, whose columns are `c0`, `c1`, … and `row_key`, and any table that
an engine has stored. The engine defines those names when it runs the query.
"""
