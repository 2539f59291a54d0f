-- Counts ------------------------------------------------------------------------------------------

-- How often each value of each attribute occurs with each class. A column that is left out has one
-- row, with its `note`. Every other macro starts here, so the checks are here too.
-- `asked` is a table of the _rsql_options. As an argument, an option that calls another macro would be taken for a recursion.
CREATE OR REPLACE TEMP MACRO _rsql_cells(source, target, asked, bins) AS TABLE
WITH __rsql_columns AS MATERIALIZED (
    FROM _rsql_described(source, target, asked)
), __rsql_ranges AS MATERIALIZED (
    FROM _rsql_ranges(source, target)
), __rsql_widths AS MATERIALIZED (
    FROM _rsql_width_edges('__rsql_ranges', _rsql_n_bins(bins))
), __rsql_plan AS MATERIALIZED (
    FROM _rsql_planned(source, target, asked, '__rsql_columns', '__rsql_ranges')
), __rsql_tallied AS MATERIALIZED (
    FROM _rsql_tallied(source, target, '__rsql_plan')
), __rsql_identifiers AS MATERIALIZED (
    FROM _rsql_identifiers('__rsql_tallied', '__rsql_columns')
), __rsql_labelled AS MATERIALIZED (
    FROM __rsql_tallied ANTI JOIN __rsql_identifiers USING (position) WHERE class_number IS NOT NULL OR class_text IS NOT NULL
), __rsql_binned AS MATERIALIZED (
    FROM _rsql_binned(asked, '__rsql_columns', '__rsql_plan', '__rsql_labelled', '__rsql_widths')
), __rsql_counted AS MATERIALIZED (
    FROM _rsql_counted(source, target, _rsql_n_bins(bins), '__rsql_labelled', '__rsql_binned', '__rsql_widths')
), __rsql_target AS MATERIALIZED (
    FROM _rsql_target_column(target, asked, '__rsql_columns', '__rsql_counted')
), __rsql_notes AS MATERIALIZED (
    SELECT position, attribute, kind, is_forced, coalesce(__rsql_columns.note, found.note) AS note
    FROM __rsql_columns LEFT JOIN __rsql_identifiers AS found USING (position)
)
SELECT position, attribute, kind, note, edges, number, text, low,
       CASE WHEN low IS NOT NULL THEN coalesce(list_filter(edges, lambda cut: cut > low)[1], 'inf'::DOUBLE) END AS high,
       CASE WHEN edges IS NULL THEN _rsql_label(kind, number, text)
            ELSE '[' || _rsql_label(kind, low, NULL) || ', ' || _rsql_label(kind, high, NULL) || ')' END AS value,
       dense_rank() OVER (PARTITION BY position ORDER BY coalesce(low, number) ASC NULLS FIRST, text ASC NULLS FIRST) AS code,
       _rsql_label(class_kind, class_number, class_text) AS class,
       class_number, class_text, class_name, class_kind, class_type, is_number, lowest, highest, is_bounded, count
FROM __rsql_notes LEFT JOIN __rsql_counted USING (position) LEFT JOIN __rsql_ranges USING (position), __rsql_target
WHERE note IS DISTINCT FROM 'the target'
UNION ALL BY NAME
SELECT error(problem)::BIGINT AS position, error(problem)::BIGINT AS count
FROM _rsql_problem(target, '__rsql_notes', '__rsql_target') WHERE problem IS NOT NULL;

-- Each column: its kind, values and edges, or why it is left out.
CREATE OR REPLACE TEMP MACRO rsql_columns(
    source, target,
    include := NULL, exclude := [], categorical := [], numeric := [], bins := 10, binning := 'auto'
) AS TABLE
WITH __rsql_asked AS MATERIALIZED (
    SELECT unnest(options) FROM (SELECT _rsql_options(include, exclude, categorical, numeric, bins, binning) AS options)
)
SELECT attribute,
       CASE WHEN note IS NOT NULL THEN 'left_out' WHEN edges IS NULL THEN 'symbolic' ELSE 'binned' END AS kind,
       CASE WHEN note IS NULL THEN count(DISTINCT code) FILTER (value IS NOT NULL) END AS n_values,
       CASE WHEN note IS NULL THEN coalesce(sum(count) FILTER (value IS NULL), 0)::BIGINT END AS n_missing,
       edges, note
FROM _rsql_cells(source, target, '__rsql_asked', bins)
GROUP BY position, attribute, edges, note
ORDER BY position ASC;

-- How often each value occurs with each class. `value` is NULL for missing.
CREATE OR REPLACE TEMP MACRO rsql_counts(
    source, target,
    include := NULL, exclude := [], categorical := [], numeric := [], bins := 10, binning := 'auto'
) AS TABLE
WITH __rsql_asked AS MATERIALIZED (
    SELECT unnest(options) FROM (SELECT _rsql_options(include, exclude, categorical, numeric, bins, binning) AS options)
)
SELECT attribute, value, low, high, class, count
FROM _rsql_cells(source, target, '__rsql_asked', bins)
WHERE count IS NOT NULL
ORDER BY position ASC, code ASC, class_number ASC NULLS LAST, class_text ASC NULLS LAST;
