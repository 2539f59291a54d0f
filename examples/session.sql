-- A whole job in the DuckDB shell. From the project's folder:
--   rsql sql --macros > rsql.sql
--   duckdb -f examples/session.sql
.read rsql.sql

-- Without this list of types, DuckDB would turn yes and no into booleans.
CREATE TABLE customers AS
FROM read_csv('examples/churn.csv', auto_type_candidates = ['BIGINT', 'DOUBLE', 'VARCHAR']);
CREATE VIEW history AS FROM customers WHERE customer_id < 'C30000';
CREATE VIEW today AS FROM customers WHERE customer_id >= 'C30000';

-- Which columns matter, and which of them do not repeat each other?
SELECT attribute, round(information, 3) AS information, round(information_value, 2) AS information_value
FROM rsql_importance('customers', 'churned');
FROM rsql_shortlist('customers', 'churned', top := 5);

-- The same question, by Ahmad and Dey's significance.
SELECT attribute, round(significance, 3) AS significance, selected
FROM rsql_significance('customers', 'churned');

-- Which values point to leaving?
SELECT attribute, value, round(probability, 2) AS probability
FROM rsql_support_sets('customers', 'churned', include := ['contract', 'support_calls'])
WHERE class = 'yes';

-- Which columns tell the classes apart as well as all of them do?
FROM rsql_reduct('customers', 'churned', bins := 4);

-- Fit on some rows, and predict the others.
CREATE TABLE churn_model AS FROM rsql_fit('history', 'churned', top := 5, classifier := 'bayes');
SELECT customer_id, contract, prediction FROM rsql_predict('today', 'churn_model') LIMIT 5;
SELECT n_rows, error, baseline_error, auc FROM rsql_evaluate('today', 'churn_model');

-- Score a table of any size at full speed: the model becomes a plain query.
SET VARIABLE scoring = (FROM rsql_query('churn_model', 'today', probabilities := true));
SELECT customer_id, prediction, round(probability_yes, 2) AS probability_yes
FROM query(getvariable('scoring'))
ORDER BY probability_yes DESC, customer_id
LIMIT 5;

-- Do today's customers still look like those that the model learnt from?
SELECT attribute, round(psi, 3) AS psi, verdict FROM rsql_drift('today', 'churn_model');
