-- The steps of counting ---------------------------------------------------------------------------
-- _rsql_cells takes them in this order. Each is given the names of the steps that it reads.

-- A row for each cell of the source.
CREATE OR REPLACE TEMP MACRO _rsql_long(source, target) AS TABLE
SELECT generate_subscripts(__rsql_numbers, 1) AS position,
       unnest(__rsql_numbers) AS number,
       unnest(__rsql_texts) AS text,
       __rsql_class_number AS class_number,
       __rsql_class_text AS class_text
FROM _rsql_listed(source, target);

-- Each column's finite extremes over the labelled rows. It `is_bounded` if it has no infinite value.
CREATE OR REPLACE TEMP MACRO _rsql_finite(x) AS CASE WHEN isfinite(x) THEN x END;
CREATE OR REPLACE TEMP MACRO _rsql_ranges(source, target) AS TABLE
WITH __rsql_ends AS (
    SELECT list_value(UNPACK(min(_rsql_finite(_rsql_number(COLUMNS(*)))))) AS lows,
           list_value(UNPACK(max(_rsql_finite(_rsql_number(COLUMNS(*)))))) AS highs,
           list_value(UNPACK(bool_and(isfinite(_rsql_number(COLUMNS(*)))))) AS bounded
    FROM (
        SELECT * EXCLUDE (__rsql_numbers, __rsql_texts, __rsql_class_number, __rsql_class_text)
        FROM _rsql_listed(source, target)
        WHERE __rsql_class_number IS NOT NULL OR __rsql_class_text IS NOT NULL
    )
)
SELECT generate_subscripts(lows, 1) AS position, unnest(lows) AS lowest, unnest(highs) AS highest, unnest(bounded) AS is_bounded
FROM __rsql_ends;

-- 1. Each column, with what the options say of it. A `note` says why it is no attribute.
CREATE OR REPLACE TEMP MACRO _rsql_described(source, target, settings) AS TABLE
SELECT position, attribute, type_name, kind,
       _rsql_among(coalesce(included, []) || symbolic || binned, attribute) AS is_named,
       _rsql_among(binned, attribute) AS is_forced,
       n_bins IS NOT NULL AND kind NOT IN ('text', 'boolean')
           AND NOT _rsql_among(symbolic, attribute) AS may_be_binned,
       CASE WHEN _rsql_folded(attribute) = _rsql_folded(target) THEN 'the target'
            WHEN _rsql_among(excluded, attribute) OR NOT _rsql_among(included, attribute) THEN 'excluded'
            WHEN kind = 'unusable' THEN 'nested or binary'
            WHEN starts_with(attribute, '__index_level_') AND NOT is_named THEN 'pandas'' index'
       END AS note
FROM _rsql_schema(source), query_table(settings);

-- 2. A column gets a `step` if it surely has many values, is no row counter, and may get equal widths.
CREATE OR REPLACE TEMP MACRO _rsql_planned(source, target, settings, described, ranges) AS TABLE
WITH __rsql_first_rows AS (
    FROM query_table(source) LIMIT 2000
), __rsql_glimpse AS (
    SELECT position, count(DISTINCT number) AS seen, count(number) AS looked_at, bool_and(number = floor(number)) AS is_whole
    FROM _rsql_long('__rsql_first_rows', target)
    WHERE class_number IS NOT NULL OR class_text IS NOT NULL
    GROUP BY position
)
SELECT position, lowest,
       CASE WHEN may_be_binned AND seen > greatest(n_bins, 100) AND method <> 'quantile'
             AND NOT (is_whole AND seen = looked_at AND lowest >= 0)
             AND highest - lowest BETWEEN 1e-290 AND 1e290
            THEN (highest - lowest) / n_bins END AS step,
       1e-9 + 2e-13 * greatest(abs(lowest), abs(highest)) / step AS margin
FROM query_table(described) JOIN query_table(ranges) USING (position) LEFT JOIN __rsql_glimpse USING (position), query_table(settings)
WHERE note IS NULL;

-- 3. The main scan. A number that is clearly inside an equal-width bin is counted as that bin's centre.
CREATE OR REPLACE TEMP MACRO _rsql_tallied(source, target, planned) AS TABLE
SELECT position,
       CASE WHEN floor((number - lowest) / step - margin) = floor((number - lowest) / step + margin)
            THEN lowest + (floor((number - lowest) / step) + 0.5e0) * step ELSE number END AS number,
       CASE WHEN step IS NULL THEN text END AS text,
       class_number, class_text, count(*) AS n
FROM _rsql_long(source, target) JOIN query_table(planned) USING (position)
GROUP BY ALL;

-- 4. The columns that only name the rows.
CREATE OR REPLACE TEMP MACRO _rsql_identifiers(tallied, described) AS TABLE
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
FROM query_table(tallied) JOIN query_table(described) USING (position)
WHERE NOT is_named
GROUP BY position, kind
HAVING note IS NOT NULL;

-- 5. The columns to bin, and whether by quantiles. 'auto' takes those where one equal-width bin holds
-- more than half of the finite values.
CREATE OR REPLACE TEMP MACRO _rsql_binned(settings, described, planned, labelled, widths) AS TABLE
WITH __rsql_to_bin AS MATERIALIZED (
    SELECT position, step IS NOT NULL AS is_rough, method
    FROM query_table(labelled) JOIN query_table(described) USING (position) JOIN query_table(planned) USING (position),
         query_table(settings)
    WHERE may_be_binned
    GROUP BY position, is_forced, step, n_bins, method
    HAVING is_forced OR step IS NOT NULL OR count(DISTINCT (number, text)) FILTER (number IS NOT NULL) > n_bins
), __rsql_by_width AS (
    SELECT position, sum(n) AS held
    FROM query_table(labelled) SEMI JOIN __rsql_to_bin USING (position) JOIN query_table(widths) USING (position)
    WHERE isfinite(number)
    GROUP BY position, _rsql_low(edges, number)
)
SELECT position, is_rough,
       coalesce(count(held) > 0 AND (method = 'quantile' OR (method = 'auto' AND 2 * max(held) > sum(held))), false) AS by_quantile
FROM __rsql_to_bin LEFT JOIN __rsql_by_width USING (position)
GROUP BY position, is_rough, method;

-- 6. The rows of each value or bin, by class. Quantiles need a second scan where the first was rough.
CREATE OR REPLACE TEMP MACRO _rsql_counted(source, target, how_many_bins, labelled, to_bin, widths) AS TABLE
WITH __rsql_exact AS MATERIALIZED (
    FROM query_table(labelled) SEMI JOIN (FROM query_table(to_bin) WHERE by_quantile AND NOT is_rough) USING (position)
    UNION ALL
    SELECT position, number, NULL, class_number, class_text, count(*)
    FROM _rsql_long(source, target) JOIN (FROM query_table(to_bin) WHERE by_quantile AND is_rough) USING (position)
    WHERE class_number IS NOT NULL OR class_text IS NOT NULL
    GROUP BY ALL
), __rsql_edges AS (
    SELECT position, coalesce(CASE WHEN by_quantile THEN quantiles.edges ELSE even.edges END, []) AS edges
    FROM query_table(to_bin)
    LEFT JOIN query_table(widths) AS even USING (position)
    LEFT JOIN _rsql_quantile_edges('__rsql_exact', how_many_bins) AS quantiles USING (position)
)
SELECT position, edges, _rsql_low(edges, number) AS low,
       CASE WHEN edges IS NULL THEN number END AS number, CASE WHEN edges IS NULL THEN text END AS text,
       class_number, class_text, sum(n)::BIGINT AS count
FROM (
    FROM query_table(labelled) ANTI JOIN (FROM query_table(to_bin) WHERE by_quantile) USING (position)
    UNION ALL
    FROM __rsql_exact
)
LEFT JOIN __rsql_edges USING (position)
GROUP BY ALL;

-- 7. What the target holds, and whether it is taken as a number. Measurements have fractions, or seldom repeat. Amounts are
-- mostly 0, and else far apart. Counts rise to one peak, and thin out.
CREATE OR REPLACE TEMP MACRO _rsql_target_column(target, settings, described, counted) AS TABLE
WITH __rsql_values AS (
    SELECT class_number AS x, (sum(count) // count(DISTINCT position))::DOUBLE AS n,
           abs(sqrt(n) - lag(sqrt(n)) OVER (ORDER BY class_number ASC NULLS LAST)) AS step
    FROM query_table(counted) GROUP BY class_number, class_text
), __rsql_spread AS (
    SELECT count(*) AS n_classes, bool_or(isinf(x)) AS has_infinity,
           bool_or(x <> floor(x)) OR 2 * count(*) FILTER (n = 1) > count(*) AS is_measured,
           2 * sum(n) FILTER (x = 0) > sum(n) AND max(x) - min(x) > 2 * count(*) AS is_amount,
           sum(step) - (2 * sqrt(max(n)) - sqrt(arg_min(n, x)) - sqrt(arg_max(n, x))) AS detours,
           (least(arg_min(n, x), arg_max(n, x)) < 0.1e0 * max(n) AND detours <= 0.6e0 * count(*))
               OR (count(*) > 30 AND max(n) - min(n) > 1 AND detours <= count(*)) AS is_count
    FROM __rsql_values
)
SELECT *, class_kind IN ('integer', 'float', 'duration') AND NOT _rsql_among(symbolic, target) AS may_be_number,
       n_classes > 50 OR (may_be_number AND n_classes > 5 AND NOT has_infinity
           AND (class_kind = 'duration' OR is_measured OR (n_classes > 10 AND (is_amount OR is_count)))) AS looks_measured,
       coalesce(may_be_number AND (job = 'regression' OR (job = 'auto' AND looks_measured)), false) AS is_number
FROM (SELECT any_value(attribute) AS class_name, any_value(kind) AS class_kind, any_value(type_name) AS class_type FROM query_table(described) WHERE _rsql_folded(attribute) = _rsql_folded(target)),
     __rsql_spread, query_table(settings);

-- 8. The first thing that is wrong with the options or the table, or NULL.
CREATE OR REPLACE TEMP MACRO _rsql_problem(target, noted, of_target) AS TABLE
SELECT coalesce(
    list_any_value(problems),
    (SELECT any_value(format('There is no column ''{}''. Did you mean ''{}''?', name,
                (SELECT arg_min(attribute, levenshtein(lower(attribute), lower(name))) FROM query_table(noted))))
     FROM unnest([coalesce(target, '')] || coalesce(included, []) || excluded || symbolic || binned || wanted) AS given(name)
     WHERE _rsql_folded(name) NOT IN (SELECT _rsql_folded(attribute) FROM query_table(noted))),
    (SELECT any_value(format('''{}'' is not an attribute, because it is {}. Leave it out, or name it in include.', attribute, note))
     FROM query_table(noted) WHERE note IS NOT NULL AND _rsql_among(wanted, attribute)),
    (SELECT any_value(format('''{}'' cannot be binned, because it is {}. Cast it, or do not name it in numeric.',
                attribute, CASE WHEN kind IN ('text', 'boolean') THEN kind ELSE 'categorical' END))
     FROM query_table(noted) WHERE is_forced AND (kind IN ('text', 'boolean') OR _rsql_among(symbolic, attribute))),
    CASE
        WHEN NOT EXISTS (FROM query_table(noted) WHERE note IS NULL)
            THEN 'No column is left to describe the rows. Add columns, or name some in include.'
        WHEN n_classes = 0 THEN format(
            'The target ''{}'' has no values: the table is empty, or every class is missing. Give labelled rows.', target)
        WHEN n_classes = 1 THEN format(
            'The target ''{}'' has only one class, so there is nothing to tell apart. Choose another target.', target)
        WHEN job = 'regression' AND NOT may_be_number THEN format(
            'task := ''regression'' needs a target of numbers that is not categorical, and ''{}'' is none. Leave task out.', target)
        WHEN is_number THEN CASE WHEN has_infinity THEN format(
            'The target ''{}'' holds an infinite value. Give rows whose target is a finite number.', target) END
        WHEN n_classes > 1000 THEN format(
            'The target ''{}'' has {} distinct values, and the limit is 1,000 classes. Group its values first.', target, n_classes)
        WHEN looks_measured AND class_kind <> 'text' AND NOT _rsql_among(symbolic, target) AND job IS DISTINCT FROM 'classification' THEN format(
            'The target ''{}'' has {} distinct numbers, and looks like a measurement. Cut it into classes, name it in categorical, or fit it from Python.',
            target, n_classes)
    END
) AS problem
FROM query_table(of_target);
