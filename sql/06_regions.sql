-- The positive region (Caballero et al., equations 4 and 5) ---------------------------------------

-- The labelled rows, each with its class and a list of keys: one for each attribute that is named
-- (NULL means all), in column order.
CREATE OR REPLACE TEMP MACRO _rsql_keyed(source, target, cells, named) AS TABLE
WITH __rsql_layout AS (
    SELECT coalesce(list({'at': position, 'cuts': edges} ORDER BY position ASC), []) AS __rsql_attributes
    FROM (SELECT DISTINCT position, attribute, edges FROM query_table(cells) WHERE count IS NOT NULL)
    WHERE named IS NULL OR _rsql_among(named, attribute)
)
SELECT * EXCLUDE (__rsql_numbers, __rsql_texts, __rsql_class_number, __rsql_class_text, __rsql_attributes),
       list_transform(__rsql_attributes, lambda __rsql_each: _rsql_key(
           struct_extract(__rsql_each, 'cuts'),
           __rsql_numbers[struct_extract(__rsql_each, 'at')],
           __rsql_texts[struct_extract(__rsql_each, 'at')]
       )) AS __rsql_keys,
       _rsql_key(NULL::DOUBLE[], __rsql_class_number, __rsql_class_text) AS __rsql_class
FROM _rsql_listed(source, target), __rsql_layout
-- The last test never holds. Without it an unknown target would give no rows, and not its error.
WHERE __rsql_class_number IS NOT NULL OR __rsql_class_text IS NOT NULL OR len(__rsql_attributes) < 0;

-- The distinct rows, with their class, or NULL where identical rows disagree.
CREATE OR REPLACE TEMP MACRO _rsql_blocks(source, target, cells, named) AS TABLE
SELECT __rsql_keys AS keys, count(*) AS n,
       CASE WHEN min(__rsql_class) = max(__rsql_class) THEN min(__rsql_class) END AS class
FROM _rsql_keyed(source, target, cells, named)
GROUP BY __rsql_keys;

-- |POS(B)| / n: the share of rows whose class these attributes settle. NULL means all attributes.
CREATE OR REPLACE TEMP MACRO rsql_dependency(
    source, target, attributes := NULL,
    include := NULL, exclude := [], categorical := [], numeric := [], bins := 10, binning := 'auto'
) AS TABLE
WITH __rsql_asked AS MATERIALIZED (
    SELECT unnest(options) FROM (SELECT _rsql_options(include, exclude, categorical, numeric, bins, binning, [], attributes) AS options)
), __rsql_cells AS MATERIALIZED (
    FROM _rsql_cells(source, target, '__rsql_asked', bins)
)
SELECT coalesce(sum(n) FILTER (class IS NOT NULL), 0) / sum(n) AS dependency
FROM _rsql_blocks(source, target, '__rsql_cells', _rsql_names(attributes));

-- The rows whose block holds one class.
CREATE OR REPLACE TEMP MACRO rsql_positive_region(
    source, target, attributes := NULL,
    include := NULL, exclude := [], categorical := [], numeric := [], bins := 10, binning := 'auto'
) AS TABLE
WITH __rsql_asked AS MATERIALIZED (
    SELECT unnest(options) FROM (SELECT _rsql_options(include, exclude, categorical, numeric, bins, binning, [], attributes) AS options)
), __rsql_cells AS MATERIALIZED (
    FROM _rsql_cells(source, target, '__rsql_asked', bins)
)
SELECT * EXCLUDE (__rsql_keys, __rsql_class)
FROM _rsql_keyed(source, target, '__rsql_cells', _rsql_names(attributes))
QUALIFY min(__rsql_class) OVER (PARTITION BY __rsql_keys) = max(__rsql_class) OVER (PARTITION BY __rsql_keys);
