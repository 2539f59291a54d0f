SELECT * FROM rsql_drift('{{ ref("customers") }}', '{{ ref("churn_model") }}', by := 'month')
