SELECT * FROM rsql_fit_additive('{{ ref("history") }}', 'churned')
