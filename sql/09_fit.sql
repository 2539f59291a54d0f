-- Fitting (Ahmad and Dey, section 4) --------------------------------------------------------------

-- The columns of a model table. Format version 1 lacks the last three.
CREATE OR REPLACE TEMP MACRO _rsql_model_columns() AS TABLE
SELECT NULL::INTEGER AS version, NULL::VARCHAR AS role,
       NULL::VARCHAR AS attribute, NULL::VARCHAR AS value, NULL::DOUBLE AS low, NULL::DOUBLE AS high,
       NULL::VARCHAR AS second_attribute, NULL::VARCHAR AS second_value,
       NULL::DOUBLE AS second_low, NULL::DOUBLE AS second_high,
       NULL::VARCHAR AS class, NULL::DOUBLE AS contribution, NULL::VARCHAR AS kind,
       NULL::BIGINT AS position, NULL::BIGINT AS n_rows, NULL::DOUBLE[] AS edges, NULL::VARCHAR AS details,
       NULL::DOUBLE[] AS second_edges,
       NULL::STRUCT(attribute VARCHAR, value VARCHAR, low DOUBLE, high DOUBLE, edges DOUBLE[])[] AS more,
       NULL::DOUBLE[] AS weights
WHERE false;

-- The training rows of the groups by which drift is measured: missing, at most ten runs of bins, and each
-- symbol. `held` has the rows `n` of each value or bin.
CREATE OR REPLACE TEMP MACRO _rsql_shares(held) AS TABLE
WITH __rsql_fine AS MATERIALIZED (
    SELECT attribute, low, high, coalesce(n, 0) AS size, len(edges) >= 10 AS has_many,
           row_number() OVER (PARTITION BY attribute ORDER BY low ASC NULLS LAST) AS number
    FROM (
        SELECT attribute, edges, unnest(['-inf'::DOUBLE] || edges) AS low, unnest(edges || ['inf'::DOUBLE]) AS high
        FROM (SELECT DISTINCT attribute, edges FROM query_table(held) WHERE edges IS NOT NULL)
    )
    LEFT JOIN (SELECT attribute, low, n FROM query_table(held)) USING (attribute, low)
), __rsql_tried AS (
    -- A heavy bin can add two edges, so fewer quantiles are tried until ten runs suffice. Four always do.
    SELECT {'attribute': attribute, 'asked': asked} AS position, number, size AS n
    FROM __rsql_fine, range(4, 11) AS tries(asked)
    WHERE has_many
), __rsql_bins AS (
    SELECT attribute, low, high, size,
           CASE WHEN has_many THEN len(list_filter(starts, lambda start: start <= number)) ELSE number END AS run
    FROM __rsql_fine LEFT JOIN (
        SELECT position['attribute'] AS attribute, arg_max(edges, position['asked']) AS starts
        FROM _rsql_quantile_edges('__rsql_tried', position['asked'])
        WHERE len(edges) < 10
        GROUP BY ALL
    ) USING (attribute)
)
SELECT attribute, 0 AS position, coalesce(sum(n) FILTER (value IS NULL AND low IS NULL), 0)::BIGINT AS n_rows
FROM query_table(held) GROUP BY attribute
UNION ALL BY NAME
SELECT attribute, row_number() OVER (PARTITION BY attribute ORDER BY run ASC) AS position,
       min(low) AS low, max(high) AS high, sum(size)::BIGINT AS n_rows
FROM __rsql_bins GROUP BY attribute, run
UNION ALL BY NAME
SELECT attribute, row_number() OVER (PARTITION BY attribute ORDER BY value ASC) AS position, value, n::BIGINT AS n_rows
FROM query_table(held) WHERE value IS NOT NULL;

-- The `details` of the floats that may come in either width: those whose edges, symbols and first rows 32 bits can tell apart.
-- `cells` are those of the model's attributes.
CREATE OR REPLACE TEMP MACRO _rsql_widths(source, target, cells) AS TABLE
WITH __rsql_first_rows AS (
    FROM query_table(source) LIMIT 20000
), __rsql_floats AS MATERIALIZED (
    SELECT position, CASE WHEN type_name = 'FLOAT' THEN 32 ELSE 64 END AS width
    FROM _rsql_schema(source) SEMI JOIN query_table(cells) USING (position) WHERE kind = 'float'
), __rsql_marks AS MATERIALIZED (
    SELECT *, mark - lag(mark) OVER (PARTITION BY position ORDER BY mark ASC NULLS LAST) <= _rsql_single(mark) AND isfinite(mark) AS is_close
    FROM (SELECT DISTINCT position, edges IS NULL AS is_symbol, unnest(coalesce(edges, [number])) AS mark FROM query_table(cells))
    JOIN __rsql_floats USING (position)
), __rsql_too_fine AS (
    SELECT position FROM __rsql_marks WHERE is_close
    UNION
    SELECT seen.position FROM _rsql_long('__rsql_first_rows', target) AS seen
    JOIN (SELECT position, _rsql_twin(mark, width) AS twin FROM __rsql_marks WHERE NOT is_symbol) AS own
        ON seen.position = own.position AND number = twin
    WHERE class_number IS NOT NULL OR class_text IS NOT NULL
)
SELECT position, format('{{"width": {}, "snapped": {}}}', width, snapped::VARCHAR) AS details
FROM (
    SELECT position, width, coalesce(list(mark ORDER BY mark ASC) FILTER (is_symbol AND _rsql_is_rounded(mark)), []) AS snapped
    FROM __rsql_floats ANTI JOIN __rsql_too_fine USING (position) LEFT JOIN __rsql_marks USING (position, width)
    GROUP BY position, width
)
WHERE len(snapped) <= 250;

-- A model, as a table for rsql_predict, rsql_evaluate and Python's Model.from_frame.
-- It needs one of selection ('paper' or 'all'), top and attributes.
CREATE OR REPLACE TEMP MACRO rsql_fit(
    source, target, selection := NULL, top := NULL, attributes := NULL,
    classifier := 'likelihood', rank_by := 'significance', missing := 'value',
    include := NULL, exclude := [], categorical := [], numeric := [], bins := 10, binning := 'auto'
) AS TABLE
WITH __rsql_asked AS MATERIALIZED (
    SELECT unnest(options) FROM (SELECT _rsql_options(
        include, exclude, categorical, numeric, bins, binning,
        _rsql_scoring_checks(missing, rank_by) || [
            CASE WHEN (selection IS NOT NULL)::INTEGER + (top IS NOT NULL)::INTEGER + (attributes IS NOT NULL)::INTEGER <> 1
                 THEN 'rsql_fit needs exactly one of selection := ''paper'' (or ''all''), top and attributes.' END,
            _rsql_one_of('selection', coalesce(selection, 'all'), ['paper', 'all']),
            _rsql_one_of('classifier', classifier, ['likelihood', 'bayes']),
            _rsql_whole_between('top', top, 1, 100000)
        ],
        attributes) AS options)
), __rsql_cells AS MATERIALIZED (
    FROM _rsql_cells(source, target, '__rsql_asked', bins)
), __rsql_margins AS MATERIALIZED (
    FROM _rsql_margins('__rsql_cells', missing)
), __rsql_chosen AS MATERIALIZED (
    SELECT position, attribute
    FROM _rsql_scores('__rsql_cells', '__rsql_margins', rank_by), (SELECT wanted FROM __rsql_asked)
    WHERE selection = 'all' OR (selection = 'paper' AND selected) OR place <= TRY_CAST(top AS BIGINT)
       OR _rsql_among(wanted, attribute)
), __rsql_classes AS MATERIALIZED (
    SELECT class, _rsql_stored(class_kind, class_number, class_text) AS value, class_name, class_kind, class_type,
           (sum(count) // count(DISTINCT position))::BIGINT AS n_rows
    FROM __rsql_cells
    WHERE count IS NOT NULL
    GROUP BY ALL
), __rsql_kept AS MATERIALIZED (
    SELECT * REPLACE (_rsql_stored(kind, number, text) AS value) FROM __rsql_margins SEMI JOIN __rsql_chosen USING (position)
), __rsql_likelihood AS (
    -- Equation 4.1: (θ(v) - 1) · P(t|v), where the class is in the value's support set.
    SELECT attribute, value, low, high, class, (discriminating_power - 1) * probability AS contribution, with_value::BIGINT AS n_rows
    FROM __rsql_kept
    WHERE excess > 0 AND classifier = 'likelihood'
), __rsql_bayes AS (
    -- Ours: ln((M + 2π) / ((T + 2)·π)), with π the class's share.
    SELECT attribute, value, low, high, class,
           ln((coalesce(count / in_class, 0) * sum(count) OVER (PARTITION BY position) + 2) / (with_value + 2)) AS contribution,
           with_value::BIGINT AS n_rows
    FROM (SELECT DISTINCT position, attribute, code, value, low, high, with_value FROM __rsql_kept)
    CROSS JOIN (SELECT class FROM __rsql_classes)
    LEFT JOIN (SELECT position, code, class, count, in_class FROM __rsql_kept) USING (position, code, class)
    WHERE classifier = 'bayes'
), __rsql_used AS MATERIALIZED (
    FROM __rsql_cells SEMI JOIN __rsql_chosen USING (position)
), __rsql_held AS MATERIALIZED (
    SELECT attribute, edges, _rsql_stored(kind, number, text) AS value, low, sum(count) AS n FROM __rsql_used GROUP BY ALL
), __rsql_model AS (
    FROM _rsql_model_columns()
    UNION ALL BY NAME
    SELECT DISTINCT 'model' AS role, class_name AS attribute, class_kind AS kind,
           '{"classifier": "' || classifier || '"' || CASE WHEN classifier = 'bayes' THEN ', "link": "softmax"' ELSE '' END
           || coalesce(', "type": {"name": "' || (MAP {
               'TINYINT': 'Int8', 'SMALLINT': 'Int16', 'INTEGER': 'Int32', 'FLOAT': 'Float32',
               'UTINYINT': 'UInt8', 'USMALLINT': 'UInt16', 'UINTEGER': 'UInt32', 'UBIGINT': 'UInt64'
           })[class_type] || '"}', '') || '}' AS details
    FROM __rsql_classes
    UNION ALL BY NAME
    SELECT 'class' AS role, class, value, n_rows,
           CASE WHEN classifier = 'bayes' THEN ln(n_rows / sum(n_rows) OVER ()) ELSE 0 END AS contribution
    FROM __rsql_classes
    UNION ALL BY NAME
    SELECT DISTINCT 'attribute' AS role, position, attribute, kind, edges, details
    FROM __rsql_used LEFT JOIN _rsql_widths(source, target, '__rsql_used') USING (position)
    UNION ALL BY NAME
    SELECT DISTINCT 'term' AS role, position, attribute, edges FROM __rsql_used
    UNION ALL BY NAME
    SELECT 'cell' AS role, * FROM (FROM __rsql_likelihood UNION ALL FROM __rsql_bayes)
    UNION ALL BY NAME
    SELECT 'share' AS role, * FROM _rsql_shares('__rsql_held')
    UNION ALL BY NAME
    SELECT DISTINCT 'range' AS role, attribute, lowest AS low, highest AS high FROM __rsql_used WHERE edges IS NOT NULL AND is_bounded
)
SELECT * REPLACE (3 AS version)
FROM __rsql_model
ORDER BY list_position(['model', 'class', 'attribute', 'term', 'cell', 'share', 'range'], role) ASC NULLS LAST, position ASC NULLS LAST, attribute ASC NULLS LAST, low ASC NULLS LAST, value ASC NULLS LAST, class ASC NULLS LAST;
