-- Predicting (Ahmad and Dey, section 4) -----------------------------------------------------------

CREATE OR REPLACE TEMP MACRO _rsql_family(kind) AS CASE
    WHEN kind IN ('integer', 'float', 'boolean') THEN 'number'
    WHEN kind IN ('date', 'timestamp', 'timestamptz') THEN 'time'
    ELSE kind
END;

-- The key of a value that a model table stores: see _rsql_key.
CREATE OR REPLACE TEMP MACRO _rsql_stored_key(kind, value, low) AS CASE
    WHEN value IS NULL THEN low::VARCHAR
    WHEN kind = 'text' OR (kind <> 'float' AND abs(value::HUGEINT) > 9007199254740992) THEN value
    ELSE value::DOUBLE::VARCHAR
END;

-- A model's rows, with the `slot` of each needed column in the source. `roles` says which are needed.
CREATE OR REPLACE TEMP MACRO _rsql_model(source, model, roles) AS TABLE
WITH __rsql_given AS MATERIALIZED (
    SELECT TRY_CAST(version AS INTEGER) AS version,
           COLUMNS('^(role|attribute|value|second_attribute|second_value|class|kind|details)$')::VARCHAR,
           TRY_CAST(COLUMNS('^(low|second_low|contribution|n_rows)$') AS DOUBLE),
           TRY_CAST(edges AS DOUBLE[]) AS edges
    FROM (
        FROM _rsql_model_columns()
        UNION ALL BY NAME
        FROM query_table(model) WHERE (SELECT bool_or(attribute = 'role') FROM _rsql_schema(model))
    )
), __rsql_matched AS MATERIALIZED (
    SELECT given.*, found.position AS slot, found.kind AS found_kind, found.type_name
    FROM __rsql_given AS given LEFT JOIN _rsql_schema(source) AS found
        ON given.attribute = found.attribute AND list_contains(roles, role)
), __rsql_problem AS (
    SELECT coalesce(
        CASE WHEN max(version) FILTER (role = 'model') <> 1 THEN format(
                 '''{}'' has model format version {}, and these macros read version 1. Upgrade rsql.', model, max(version))
             WHEN count(*) FILTER (role = 'model' AND version = 1) <> 1 OR count(*) FILTER (role = 'class') < 2
               OR count(*) FILTER (role = 'cell' AND contribution IS NULL) > 0 THEN format(
                 '''{}'' is not an rsql model. Give a table made by rsql_fit.', model)
        END,
        any_value(format('The model needs the column ''{}'', which the data lacks. Add or rename it.', attribute))
            FILTER (list_contains(roles, role) AND slot IS NULL),
        any_value(format('The column ''{}'' held {} in training, but here it holds {}. Cast it to the type that it had.',
                         attribute, kind, found_kind))
            FILTER (_rsql_family(kind) <> _rsql_family(found_kind) AND type_name NOT IN ('NULL', '"NULL"'))
    ) AS problem
    FROM __rsql_matched
)
FROM __rsql_matched
UNION ALL BY NAME
SELECT error(problem)::VARCHAR AS role FROM __rsql_problem WHERE problem IS NOT NULL;

-- Each row's prediction and likelihoods. `numbered` is from _rsql_listed, with a __rsql_id.
CREATE OR REPLACE TEMP MACRO _rsql_scored(numbered, parts) AS TABLE
WITH __rsql_attributes AS MATERIALIZED (
    SELECT attribute, kind, slot, edges FROM query_table(parts) WHERE role = 'attribute'
), __rsql_adds AS (
    SELECT cell.attribute, cell.second_attribute, cell.class, cell.contribution,
           _rsql_stored_key(one.kind, cell.value, cell.low) AS key,
           _rsql_stored_key(other.kind, cell.second_value, cell.second_low) AS second_key
    FROM query_table(parts) AS cell
    JOIN __rsql_attributes AS one USING (attribute)
    LEFT JOIN __rsql_attributes AS other ON cell.second_attribute = other.attribute
    WHERE role = 'cell'
), __rsql_terms AS (
    SELECT term.attribute, term.second_attribute, one.slot, one.edges, other.slot AS second_slot, other.edges AS second_edges
    FROM query_table(parts) AS term
    JOIN __rsql_attributes AS one USING (attribute)
    LEFT JOIN __rsql_attributes AS other ON term.second_attribute = other.attribute
    WHERE role = 'term'
), __rsql_keys AS (
    SELECT __rsql_id, attribute, second_attribute,
           _rsql_key(edges, __rsql_numbers[slot], __rsql_texts[slot]) AS key,
           _rsql_key(second_edges, __rsql_numbers[second_slot], __rsql_texts[second_slot]) AS second_key
    FROM (SELECT __rsql_id, __rsql_numbers, __rsql_texts FROM query_table(numbered)), __rsql_terms
), __rsql_contributions AS (
    -- Equations 4.1 and 4.2. A value that training did not see adds nothing.
    SELECT __rsql_id, class, contribution, NULL AS n_rows
    FROM __rsql_keys AS asked JOIN __rsql_adds AS known
        ON asked.attribute = known.attribute AND asked.key IS NOT DISTINCT FROM known.key
       AND asked.second_attribute IS NOT DISTINCT FROM known.second_attribute
       AND asked.second_key IS NOT DISTINCT FROM known.second_key
    UNION ALL
    SELECT __rsql_id, class, contribution, n_rows
    FROM (SELECT __rsql_id FROM query_table(numbered)), query_table(parts)
    WHERE role = 'class'
), __rsql_totals AS (
    SELECT __rsql_id, class, sum(contribution) AS likelihood, max(n_rows) AS n_rows,
           sum(contribution) >= max(sum(contribution)) OVER (PARTITION BY __rsql_id) - 1e-9 AS is_best
    FROM __rsql_contributions
    GROUP BY __rsql_id, class
)
-- Likelihoods within 1e-9 tie. The more frequent class wins, then the first label.
SELECT __rsql_id,
       min({'rarity': -n_rows, 'label': class}) FILTER (is_best).label AS __rsql_prediction,
       list_sort(list({'class': class, 'likelihood': likelihood})) AS __rsql_likelihoods
FROM __rsql_totals
GROUP BY __rsql_id;

-- The source's rows in their order, with `prediction` as text and a list of `likelihoods`.
CREATE OR REPLACE TEMP MACRO rsql_predict(source, model) AS TABLE
WITH __rsql_parts AS MATERIALIZED (
    FROM _rsql_model(source, model, ['attribute'])
    UNION ALL BY NAME
    SELECT error(format('There is already a column ''{}'', and it is never overwritten. Rename it.', attribute))::VARCHAR AS role
    FROM _rsql_schema(source) WHERE lower(attribute) IN ('prediction', 'likelihoods')
), __rsql_numbered AS MATERIALIZED (
    SELECT *, row_number() OVER () AS __rsql_id FROM _rsql_listed(source, '')
)
SELECT * EXCLUDE (__rsql_numbers, __rsql_texts, __rsql_class_number, __rsql_class_text, __rsql_id, __rsql_prediction, __rsql_likelihoods),
       __rsql_prediction AS prediction, __rsql_likelihoods AS likelihoods
FROM __rsql_numbered LEFT JOIN _rsql_scored('__rsql_numbered', '__rsql_parts') USING (__rsql_id)
ORDER BY __rsql_id;

-- One row: how well the model predicts the source's target.
CREATE OR REPLACE TEMP MACRO rsql_evaluate(source, model) AS TABLE
WITH __rsql_parts AS MATERIALIZED (
    FROM _rsql_model(source, model, ['attribute', 'model'])
), __rsql_numbered AS MATERIALIZED (
    SELECT __rsql_numbers, __rsql_texts, row_number() OVER () AS __rsql_id FROM _rsql_listed(source, '')
), __rsql_target AS MATERIALIZED (
    SELECT slot, kind, (details::JSON -> 'error_costs')::DOUBLE[][] AS costs FROM __rsql_parts WHERE role = 'model'
), __rsql_classes AS MATERIALIZED (
    SELECT class, _rsql_stored_key(of_target.kind, value, NULL) AS key,
           row_number() OVER (ORDER BY CASE WHEN of_target.kind <> 'text' THEN value::DOUBLE END, value) AS number,
           row_number() OVER (ORDER BY n_rows DESC, class) = 1 AS is_majority
    FROM __rsql_parts, __rsql_target AS of_target WHERE role = 'class'
), __rsql_judged AS MATERIALIZED (
    SELECT coalesce(known.class, _rsql_label(kind, __rsql_numbers[slot], __rsql_texts[slot])) AS actual,
           chosen.class AS predicted, known.number, coalesce(known.is_majority, false) AS is_majority,
           known.number IS DISTINCT FROM chosen.number AS is_wrong,
           coalesce(costs[known.number][chosen.number], is_wrong::INTEGER) AS cost,
           floor((__rsql_likelihoods[2].likelihood - __rsql_likelihoods[1].likelihood) / 1e-9 + 0.5e0) AS margin,
           known.class = __rsql_likelihoods[2].class AS is_second
    FROM __rsql_numbered
    JOIN _rsql_scored('__rsql_numbered', '__rsql_parts') USING (__rsql_id)
    CROSS JOIN __rsql_target
    JOIN __rsql_classes AS chosen ON chosen.class = __rsql_prediction
    LEFT JOIN __rsql_classes AS known ON known.key = _rsql_key(NULL::DOUBLE[], __rsql_numbers[slot], __rsql_texts[slot])
    WHERE __rsql_numbers[slot] IS NOT NULL OR __rsql_texts[slot] IS NOT NULL
), __rsql_margins AS (
    SELECT count(*) FILTER (is_second) AS seconds, count(*) FILTER (NOT is_second) AS firsts,
           sum(count(*) FILTER (NOT is_second)) OVER (ORDER BY margin) AS firsts_so_far
    FROM __rsql_judged GROUP BY margin
)
SELECT CASE WHEN count(number) > 0 THEN count(*)
            ELSE error('The target has none of the model''s classes. Give rows labelled as in training.') END AS n_rows,
       avg(is_wrong::INTEGER) AS error,
       1 - avg(is_majority::INTEGER) AS baseline_error,
       (SELECT avg(share) FROM (SELECT avg(is_wrong::INTEGER) AS share FROM __rsql_judged GROUP BY actual)) AS balanced_error,
       (SELECT sum(seconds * (firsts_so_far - firsts / 2)) / nullif(sum(seconds) * sum(firsts), 0)
        FROM __rsql_margins WHERE (SELECT count(*) FROM __rsql_classes) = 2) AS auc,
       avg(cost) AS penalty,
       (SELECT list(pair ORDER BY pair) FROM (SELECT actual, predicted, count(*) AS count FROM __rsql_judged GROUP BY ALL) AS pair) AS confusion
FROM __rsql_judged;
