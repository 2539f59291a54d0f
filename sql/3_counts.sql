-- Counts ------------------------------------------------------------------------------------------

-- A row for each cell of the source.
CREATE OR REPLACE TEMP MACRO _rsql_long(source, target) AS TABLE
SELECT generate_subscripts(__rsql_numbers, 1) AS position,
       unnest(__rsql_numbers) AS number,
       unnest(__rsql_texts) AS text,
       __rsql_class_number AS class_number,
       __rsql_class_text AS class_text
FROM _rsql_listed(source, target);

-- Each column's finite extremes over the labelled rows.
CREATE OR REPLACE TEMP MACRO _rsql_finite(x) AS CASE WHEN isfinite(x) THEN x END;
CREATE OR REPLACE TEMP MACRO _rsql_ranges(source, target) AS TABLE
WITH __rsql_ends AS (
    SELECT list_value(UNPACK(min(_rsql_finite(_rsql_number(COLUMNS(*)))))) AS lows,
           list_value(UNPACK(max(_rsql_finite(_rsql_number(COLUMNS(*)))))) AS highs
    FROM (
        SELECT * EXCLUDE (__rsql_numbers, __rsql_texts, __rsql_class_number, __rsql_class_text)
        FROM _rsql_listed(source, target)
        WHERE __rsql_class_number IS NOT NULL OR __rsql_class_text IS NOT NULL
    )
)
SELECT generate_subscripts(lows, 1) AS position, unnest(lows) AS lowest, unnest(highs) AS highest
FROM __rsql_ends;

-- How often each value of each attribute occurs with each class. A column that is left out has one
-- row, with its `note`. Every other macro starts here, so the checks are here too.
CREATE OR REPLACE TEMP MACRO _rsql_cells(source, target, options) AS TABLE
WITH __rsql_set AS MATERIALIZED (
    SELECT unnest(options)
), __rsql_columns AS MATERIALIZED (
    SELECT position, attribute, type_name, kind,
           list_contains(coalesce(included, []) || symbolic || binned, attribute) AS is_named,
           list_contains(binned, attribute) AS is_forced,
           n_bins IS NOT NULL AND kind NOT IN ('text', 'boolean')
               AND NOT list_contains(symbolic, attribute) AS may_be_binned,
           CASE WHEN attribute = target THEN 'the target'
                WHEN list_contains(excluded, attribute) OR NOT list_contains(included, attribute) THEN 'excluded'
                WHEN kind = 'unusable' THEN 'nested or binary'
           END AS note
    FROM _rsql_schema(source), __rsql_set
), __rsql_ranges AS MATERIALIZED (
    FROM _rsql_ranges(source, target)
), __rsql_widths AS MATERIALIZED (
    FROM _rsql_width_edges('__rsql_ranges', options['n_bins'])
), __rsql_first_rows AS (
    FROM query_table(source) LIMIT 2000
), __rsql_glimpse AS (
    SELECT position, count(DISTINCT number) AS seen, count(number) AS looked_at, bool_and(number = floor(number)) AS is_whole
    FROM _rsql_long('__rsql_first_rows', target)
    WHERE class_number IS NOT NULL OR class_text IS NOT NULL
    GROUP BY position
), __rsql_plan AS MATERIALIZED (
    -- A column with a `step` surely has many values, is no row counter, and may get equal widths.
    SELECT position, lowest,
           CASE WHEN may_be_binned AND seen > greatest(n_bins, 100) AND method <> 'quantile'
                 AND NOT (is_whole AND seen = looked_at AND lowest >= 0)
                 AND highest - lowest BETWEEN 1e-290 AND 1e290
                THEN (highest - lowest) / n_bins END AS step,
           1e-9 + 2e-13 * greatest(abs(lowest), abs(highest)) / step AS margin
    FROM __rsql_columns JOIN __rsql_ranges USING (position) LEFT JOIN __rsql_glimpse USING (position), __rsql_set
    WHERE note IS NULL
), __rsql_rough AS MATERIALIZED (
    -- A number that is clearly inside an equal-width bin is counted as that bin's centre.
    SELECT position,
           CASE WHEN floor((number - lowest) / step - margin) = floor((number - lowest) / step + margin)
                THEN lowest + (floor((number - lowest) / step) + 0.5e0) * step ELSE number END AS number,
           CASE WHEN step IS NULL THEN text END AS text,
           class_number, class_text, count(*) AS n
    FROM _rsql_long(source, target) JOIN __rsql_plan USING (position)
    GROUP BY ALL
), __rsql_identifiers AS MATERIALIZED (
    SELECT position, CASE
        WHEN kind = 'text' AND count(DISTINCT text) > 100000
            THEN 'an identifier: it has more than 100,000 different values'
        WHEN kind = 'text' AND sum(n) FILTER (text IS NOT NULL) BETWEEN 30 AND (count(DISTINCT text) * 20 - 1) // 19
            THEN 'an identifier: nearly every value is different'
        WHEN (kind = 'integer' OR (kind = 'float' AND count(DISTINCT number) < sum(n))) AND sum(n) >= 30
         AND count(DISTINCT number) = sum(n) FILTER (number IS NOT NULL) AND bool_and(number = floor(number))
         AND min(number) BETWEEN 0 AND 1 + sum(n) - count(DISTINCT number)
         AND 20 * count(DISTINCT number) >= 19 * greatest(max(number), sum(n))
            THEN 'an identifier: it counts the rows'
    END AS note
    FROM __rsql_rough JOIN __rsql_columns USING (position)
    WHERE NOT is_named
    GROUP BY position, kind
    HAVING note IS NOT NULL
), __rsql_labelled AS MATERIALIZED (
    FROM __rsql_rough ANTI JOIN __rsql_identifiers USING (position)
    WHERE class_number IS NOT NULL OR class_text IS NOT NULL
), __rsql_binned AS MATERIALIZED (
    SELECT position
    FROM __rsql_labelled JOIN __rsql_columns USING (position) JOIN __rsql_plan USING (position), __rsql_set
    WHERE may_be_binned
    GROUP BY position, is_forced, step, n_bins
    HAVING is_forced OR step IS NOT NULL OR count(DISTINCT (number, text)) FILTER (number IS NOT NULL) > n_bins
), __rsql_by_width AS (
    SELECT position, sum(n) AS held
    FROM __rsql_labelled JOIN __rsql_binned USING (position) JOIN __rsql_widths USING (position)
    WHERE isfinite(number)
    GROUP BY position, _rsql_low(edges, number)
), __rsql_by_quantile AS MATERIALIZED (
    -- 'auto' takes quantiles where one equal-width bin holds more than half of the finite values.
    SELECT position, step IS NOT NULL AS needs_recount
    FROM __rsql_by_width JOIN __rsql_plan USING (position), __rsql_set
    GROUP BY position, step, method
    HAVING method = 'quantile' OR (method = 'auto' AND 2 * max(held) > sum(held))
), __rsql_exact AS MATERIALIZED (
    FROM __rsql_labelled SEMI JOIN (FROM __rsql_by_quantile WHERE NOT needs_recount) USING (position)
    UNION ALL
    SELECT position, number, NULL, class_number, class_text, count(*)
    FROM _rsql_long(source, target) JOIN (FROM __rsql_by_quantile WHERE needs_recount) USING (position)
    WHERE class_number IS NOT NULL OR class_text IS NOT NULL
    GROUP BY ALL
), __rsql_edges AS (
    SELECT position, coalesce(CASE WHEN needs_recount IS NULL THEN widths.edges ELSE quantiles.edges END, []) AS edges
    FROM __rsql_binned
    LEFT JOIN __rsql_by_quantile USING (position)
    LEFT JOIN __rsql_widths AS widths USING (position)
    LEFT JOIN _rsql_quantile_edges('__rsql_exact', options['n_bins']) AS quantiles USING (position)
), __rsql_counted AS MATERIALIZED (
    SELECT position, edges, _rsql_low(edges, number) AS low,
           CASE WHEN edges IS NULL THEN number END AS number, CASE WHEN edges IS NULL THEN text END AS text,
           class_number, class_text, sum(n)::BIGINT AS count
    FROM (FROM __rsql_labelled ANTI JOIN __rsql_by_quantile USING (position) UNION ALL FROM __rsql_exact)
    LEFT JOIN __rsql_edges USING (position)
    GROUP BY ALL
), __rsql_target AS (
    SELECT any_value(kind) AS class_kind, any_value(type_name) AS class_type,
           (SELECT count(DISTINCT (class_number, class_text)) FROM __rsql_counted) AS n_classes
    FROM __rsql_columns WHERE attribute = target
), __rsql_notes AS (
    SELECT position, attribute, kind, is_forced, coalesce(__rsql_columns.note, found.note) AS note
    FROM __rsql_columns LEFT JOIN __rsql_identifiers AS found USING (position)
), __rsql_problem AS (
    SELECT coalesce(
        list_any_value(problems),
        (SELECT any_value(format('There is no column ''{}''. Did you mean ''{}''?', name,
                    (SELECT arg_min(attribute, levenshtein(lower(attribute), lower(name))) FROM __rsql_columns)))
         FROM unnest([coalesce(target, '')] || coalesce(included, []) || excluded || symbolic || binned || wanted) AS given(name)
         WHERE name NOT IN (SELECT attribute FROM __rsql_columns)),
        (SELECT any_value(format('''{}'' is not an attribute, because it is {}. Leave it out, or name it in include.', attribute, note))
         FROM __rsql_notes WHERE note IS NOT NULL AND list_contains(wanted, attribute)),
        (SELECT any_value(format('''{}'' cannot be binned, because it is {}. Cast it, or do not name it in numeric.',
                    attribute, CASE WHEN kind IN ('text', 'boolean') THEN kind ELSE 'categorical' END))
         FROM __rsql_notes WHERE is_forced AND (kind IN ('text', 'boolean') OR list_contains(symbolic, attribute))),
        CASE
            WHEN NOT EXISTS (FROM __rsql_notes WHERE note IS NULL)
                THEN 'No column is left to describe the rows. Add columns, or name some in include.'
            WHEN n_classes = 0 THEN format(
                'The target ''{}'' has no values: the table is empty, or every class is missing. Give labelled rows.', target)
            WHEN n_classes = 1 THEN format(
                'The target ''{}'' has only one class, so there is nothing to tell apart. Choose another target.', target)
            WHEN n_classes > 1000 THEN format(
                'The target ''{}'' has {} distinct values, and the limit is 1,000 classes. Group its values first.', target, n_classes)
            WHEN n_classes > 50 AND class_kind <> 'text' AND NOT list_contains(symbolic, target) THEN format(
                'The target ''{}'' has {} distinct numbers, so it looks like a measurement. Cut it into classes, name it in categorical, or fit it from Python.',
                target, n_classes)
        END
    ) AS problem
    FROM __rsql_set, __rsql_target
)
SELECT position, attribute, kind, note, edges, number, text, low,
       CASE WHEN low IS NOT NULL THEN coalesce(list_filter(edges, lambda cut: cut > low)[1], 'inf'::DOUBLE) END AS high,
       CASE WHEN edges IS NULL THEN _rsql_label(kind, number, text)
            ELSE '[' || _rsql_label(kind, low, NULL) || ', ' || _rsql_label(kind, high, NULL) || ')' END AS value,
       dense_rank() OVER (PARTITION BY position ORDER BY coalesce(low, number) NULLS FIRST, text NULLS FIRST) AS code,
       _rsql_label(class_kind, class_number, class_text) AS class,
       class_number, class_text, class_kind, class_type, count
FROM __rsql_notes LEFT JOIN __rsql_counted USING (position), __rsql_target
WHERE note IS DISTINCT FROM 'the target'
UNION ALL BY NAME
SELECT error(problem)::BIGINT AS position, error(problem)::BIGINT AS count
FROM __rsql_problem WHERE problem IS NOT NULL;

-- Each column: its kind, values and edges, or why it is left out.
CREATE OR REPLACE TEMP MACRO rsql_columns(
    source, target,
    include := NULL, exclude := [], categorical := [], numeric := [], bins := 10, binning := 'auto'
) AS TABLE
SELECT attribute,
       CASE WHEN note IS NOT NULL THEN 'left_out' WHEN edges IS NULL THEN 'symbolic' ELSE 'binned' END AS kind,
       CASE WHEN note IS NULL THEN count(DISTINCT code) FILTER (value IS NOT NULL) END AS n_values,
       CASE WHEN note IS NULL THEN coalesce(sum(count) FILTER (value IS NULL), 0)::BIGINT END AS n_missing,
       edges, note
FROM _rsql_cells(source, target, _rsql_options(include, exclude, categorical, numeric, bins, binning))
GROUP BY position, attribute, edges, note
ORDER BY position;

-- How often each value occurs with each class. `value` is NULL for missing.
CREATE OR REPLACE TEMP MACRO rsql_counts(
    source, target,
    include := NULL, exclude := [], categorical := [], numeric := [], bins := 10, binning := 'auto'
) AS TABLE
SELECT attribute, value, low, high, class, count
FROM _rsql_cells(source, target, _rsql_options(include, exclude, categorical, numeric, bins, binning))
WHERE count IS NOT NULL
ORDER BY position, code, class_number, class_text;
