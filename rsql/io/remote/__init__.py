"""Tables in object stores, on the web, and in Delta and Iceberg. Polars reads them all."""
