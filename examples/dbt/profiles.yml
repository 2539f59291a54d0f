churn:
  target: local
  outputs:
    local:
      type: duckdb
      path: churn.duckdb
      module_paths: ["."]
      plugins:
        - module: rsql_plugin
