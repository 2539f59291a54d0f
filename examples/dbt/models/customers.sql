-- Made-up customers, who call support more from November on.
WITH drawn AS (
    SELECT 1 + i % 12 AS month,
           ['basic', 'plus', 'gold'][1 + (hash(i, 'plan') % 3)::INT] AS plan,
           (hash(i, 'calls') % 5)::INT + CASE WHEN month > 10 THEN 3 ELSE 0 END AS support_calls,
           hash(i, 'luck') % 100 AS luck
    FROM range(6000) AS numbers(i)
)
SELECT month, plan, support_calls,
       luck < 10 * support_calls + CASE plan WHEN 'basic' THEN 25 ELSE 5 END AS churned
FROM drawn
