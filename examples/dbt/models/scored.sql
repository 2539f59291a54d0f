SELECT month, plan, support_calls, probabilities[2].probability AS risk
FROM rsql_predict('{{ ref("customers") }}', '{{ ref("churn_model") }}', probabilities := true)
WHERE month > 9
