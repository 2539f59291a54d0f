-- Predicting (Ahmad and Dey, section 4) -----------------------------------------------------------

CREATE OR REPLACE TEMP MACRO _rsql_family(kind) AS CASE
    WHEN kind IN ('integer', 'float', 'boolean') THEN 'number'
    WHEN kind IN ('date', 'timestamp', 'timestamptz') THEN 'time'
    ELSE kind
END;

-- The key of a value that a model table stores: see _rsql_key.
CREATE OR REPLACE TEMP MACRO _rsql_stored_key(kind, value, low, high) AS CASE
    WHEN low = high THEN 'special ' || low
    WHEN value IS NULL THEN low::VARCHAR
    WHEN kind = 'text' OR (kind <> 'float' AND abs(value::HUGEINT) > 9007199254740992) THEN value
    ELSE value::DOUBLE::VARCHAR
END;

-- A model's rows, with the `slot` of each needed column in the source. `roles` says which are needed.
CREATE OR REPLACE TEMP MACRO _rsql_model(source, model, roles) AS TABLE
WITH __rsql_given AS MATERIALIZED (
    SELECT TRY_CAST(version AS INTEGER) AS version,
           COLUMNS('^(role|attribute|value|second_attribute|second_value|class|kind|details)$')::VARCHAR,
           TRY_CAST(COLUMNS('^(low|high|second_low|second_high|contribution|n_rows)$') AS DOUBLE),
           TRY_CAST(COLUMNS('^(edges|second_edges|weights)$') AS DOUBLE[]), more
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
        CASE WHEN max(version) FILTER (role = 'model') NOT IN (1, 2) THEN format(
                 '''{}'' has model format version {}, and these macros read versions 1 and 2. Upgrade rsql.', model, max(version))
             WHEN count(version) FILTER (role = 'model') <> 1
               OR (count(*) FILTER (role = 'class') < 2 AND count(*) FILTER (role = 'measure') <> 1)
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

-- What a model says of its target. Version 1 does not name the link.
CREATE OR REPLACE TEMP MACRO _rsql_target(parts) AS TABLE
SELECT slot, kind, details::JSON ->> 'classifier' AS classifier, (details::JSON -> 'error_costs')::DOUBLE[][] AS costs,
       CASE WHEN classifier = 'bayes' THEN 'softmax' ELSE details::JSON ->> 'link' END AS link
FROM query_table(parts) WHERE role = 'model';

-- Its classes, numbered as in the matrix of costs.
CREATE OR REPLACE TEMP MACRO _rsql_classes(parts) AS TABLE
SELECT class, _rsql_stored_key(of_target.kind, value, NULL::DOUBLE, NULL::DOUBLE) AS key,
       coalesce(weights[1], n_rows) / sum(n_rows) OVER () AS share,
       row_number() OVER (ORDER BY CASE WHEN of_target.kind <> 'text' THEN value::DOUBLE END, value) AS number,
       row_number() OVER (ORDER BY coalesce(weights[1], n_rows) DESC, class) = 1 AS is_majority
FROM query_table(parts), _rsql_target(parts) AS of_target WHERE role = 'class';

-- Each row's prediction, and its score and probability for each class, or its number.
-- `numbered` is from _rsql_listed, with a __rsql_id.
CREATE OR REPLACE TEMP MACRO _rsql_scored(numbered, parts) AS TABLE
WITH __rsql_members AS MATERIALIZED (
    -- Each attribute of each term and cell. In version 1 a term's edges are its attributes'.
    SELECT id, role, class, contribution, place, member.attribute, found.slot,
           CASE WHEN found.version = 1 THEN found.edges ELSE member.edges END AS edges,
           CASE WHEN member.edges IS NOT NULL THEN found.specials END AS specials,
           _rsql_stored_key(found.kind, member.value, member.low, member.high) AS key
    FROM (
        SELECT id, role, class, contribution, unnest(members) AS member, generate_subscripts(members, 1) AS place
        FROM (
            SELECT row_number() OVER () AS id, role, class, contribution, [
                {'attribute': attribute, 'value': value, 'low': low, 'high': high, 'edges': edges},
                {'attribute': second_attribute, 'value': second_value, 'low': second_low, 'high': second_high, 'edges': second_edges}
            ] || coalesce(more, []) AS members
            FROM query_table(parts) WHERE role IN ('term', 'cell')
        )
    )
    JOIN (
        SELECT version, attribute, kind, slot, edges, TRY_CAST(details::JSON -> 'special_values' AS DOUBLE[]) AS specials
        FROM query_table(parts) WHERE role = 'attribute'
    ) AS found ON found.attribute = member.attribute
), __rsql_listed_parts AS MATERIALIZED (
    SELECT role, class, contribution, list(slot ORDER BY place) AS slots,
           list(edges ORDER BY place) AS cuts, list(specials ORDER BY place) AS specials, list(key ORDER BY place) AS keys
    FROM __rsql_members GROUP BY id, role, class, contribution
), __rsql_keys AS (
    SELECT __rsql_id, slots,
           list_transform(slots, lambda slot, i: CASE
               WHEN list_contains(specials[i], __rsql_numbers[slot]) THEN 'special ' || __rsql_numbers[slot]
               ELSE _rsql_key(cuts[i], __rsql_numbers[slot], __rsql_texts[slot])
           END) AS keys
    FROM (SELECT __rsql_id, __rsql_numbers, __rsql_texts FROM query_table(numbered)), __rsql_listed_parts
    WHERE role = 'term'
), __rsql_contributions AS (
    -- Equations 4.1 and 4.2. A value that training did not see adds nothing.
    SELECT __rsql_id, class, contribution, NULL AS n_rows
    FROM __rsql_keys AS asked JOIN __rsql_listed_parts AS known
        ON asked.slots = known.slots AND asked.keys IS NOT DISTINCT FROM known.keys
    WHERE role = 'cell'
    UNION ALL
    SELECT __rsql_id, class, contribution, n_rows
    FROM (SELECT __rsql_id FROM query_table(numbered)), query_table(parts)
    WHERE role IN ('class', 'measure')
), __rsql_totals AS MATERIALIZED (
    SELECT *, odds / sum(odds) OVER (PARTITION BY __rsql_id) AS probability
    FROM (
        SELECT __rsql_id, class, sum(contribution) AS likelihood, max(n_rows) AS n_rows,
               exp(sum(contribution) - max(sum(contribution)) OVER (PARTITION BY __rsql_id)) AS odds
        FROM __rsql_contributions
        GROUP BY __rsql_id, class
    )
), __rsql_savings AS (
    -- The additive model with costs predicts the class that is expected to save the most.
    SELECT actual.class, predicted.class AS chosen,
           list_max(costs[actual.number]) - costs[actual.number][predicted.number] AS saving
    FROM _rsql_target(parts), _rsql_classes(parts) AS actual, _rsql_classes(parts) AS predicted
    WHERE classifier = 'additive' AND costs IS NOT NULL
), __rsql_expected AS (
    SELECT __rsql_id, chosen AS class, coalesce(sum(probability * saving / most), 0) AS merit
    FROM __rsql_totals JOIN (SELECT *, nullif(max(saving) OVER (), 0) AS most FROM __rsql_savings) USING (class)
    GROUP BY ALL
), __rsql_compared AS (
    SELECT *, coalesce(merit, likelihood) >= max(coalesce(merit, likelihood)) OVER (PARTITION BY __rsql_id) - 1e-9 AS is_best
    FROM __rsql_totals LEFT JOIN __rsql_expected USING (__rsql_id, class)
)
-- Scores within 1e-9 tie. The more frequent class wins, then the first label.
SELECT __rsql_id,
       CASE link WHEN 'identity' THEN max(likelihood) WHEN 'log' THEN exp(max(likelihood)) END AS __rsql_number,
       coalesce(__rsql_number::VARCHAR, min({'rarity': -n_rows, 'label': class}) FILTER (is_best).label) AS __rsql_prediction,
       list_sort(list({'class': class, 'likelihood': likelihood}) FILTER (class IS NOT NULL)) AS __rsql_likelihoods,
       list({'class': class, 'probability': probability}) FILTER (link = 'softmax') AS __rsql_probabilities
FROM __rsql_compared, (SELECT link FROM _rsql_target(parts))
GROUP BY __rsql_id, link;

-- The source's rows in their order, with `prediction` as text and, for classes, a list of `likelihoods`.
CREATE OR REPLACE TEMP MACRO rsql_predict(source, model) AS TABLE
WITH __rsql_parts AS MATERIALIZED (
    FROM _rsql_model(source, model, ['attribute'])
    UNION ALL BY NAME
    SELECT error(format('There is already a column ''{}'', and it is never overwritten. Rename it.', attribute))::VARCHAR AS role
    FROM _rsql_schema(source) WHERE lower(attribute) IN ('prediction', 'likelihoods')
), __rsql_numbered AS MATERIALIZED (
    SELECT *, row_number() OVER () AS __rsql_id FROM _rsql_listed(source, '')
)
SELECT * EXCLUDE (__rsql_numbers, __rsql_texts, __rsql_class_number, __rsql_class_text, __rsql_id,
                  __rsql_number, __rsql_prediction, __rsql_likelihoods, __rsql_probabilities),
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
    FROM _rsql_target('__rsql_parts')
), __rsql_classes AS MATERIALIZED (
    FROM _rsql_classes('__rsql_parts')
), __rsql_labelled AS MATERIALIZED (
    SELECT scored.*, kind, costs, __rsql_numbers[slot] AS y, __rsql_texts[slot] AS y_text
    FROM __rsql_numbered JOIN _rsql_scored('__rsql_numbered', '__rsql_parts') AS scored USING (__rsql_id), __rsql_target
    WHERE y IS NOT NULL OR y_text IS NOT NULL
), __rsql_classified AS MATERIALIZED (
    SELECT coalesce(known.class, _rsql_label(kind, y, y_text)) AS actual,
           chosen.class AS predicted, known.number, coalesce(known.is_majority, false) AS is_majority,
           known.number IS DISTINCT FROM chosen.number AS is_wrong,
           coalesce(costs[known.number][chosen.number], is_wrong::INTEGER) AS cost,
           floor((__rsql_likelihoods[2].likelihood - __rsql_likelihoods[1].likelihood) / 1e-9 + 0.5e0) AS margin,
           known.class = __rsql_likelihoods[2].class AS is_second,
           list_filter(__rsql_probabilities, lambda one: one.class = known.class)[1].probability AS chance,
           -- As in scikit-learn, no probability counts as less than 2^-52.
           CASE WHEN chance IS NOT NULL THEN -ln(greatest(chance, pow(2, -52))) END AS loss,
           CASE WHEN chance IS NOT NULL THEN -ln(greatest(known.share, pow(2, -52))) END AS baseline
    FROM __rsql_labelled
    JOIN __rsql_classes AS chosen ON chosen.class = __rsql_prediction
    LEFT JOIN __rsql_classes AS known ON known.key = _rsql_key(NULL::DOUBLE[], y, y_text)
), __rsql_margins AS MATERIALIZED (
    SELECT count(*) FILTER (is_second) AS seconds, count(*) FILTER (NOT is_second) AS firsts,
           sum(count(*) FILTER (NOT is_second)) OVER (ORDER BY margin) AS firsts_so_far,
           firsts_so_far / nullif(sum(count(*) FILTER (NOT is_second)) OVER (), 0)
           - sum(count(*) FILTER (is_second)) OVER (ORDER BY margin) / nullif(sum(count(*) FILTER (is_second)) OVER (), 0) AS gap
    FROM __rsql_classified WHERE (SELECT count(*) FROM __rsql_classes) = 2 GROUP BY margin
), __rsql_measured AS (
    SELECT count(*) AS n_numbers, avg(pow(y - __rsql_number, 2)) AS squared, avg(abs(y - __rsql_number)) AS absolute,
           avg(pow(y - value::DOUBLE, 2)) AS spread
    FROM __rsql_labelled, (SELECT value FROM __rsql_parts WHERE role = 'measure')
), __rsql_summed AS (
    SELECT count(*) AS n_classed, count(number) AS n_known, avg(is_wrong::INTEGER) AS wrong, avg(is_majority::INTEGER) AS usual,
           avg(cost) AS cost, avg(loss) AS loss, avg(baseline) AS baseline
    FROM __rsql_classified
)
SELECT CASE WHEN isinf(squared) THEN error('The target holds an infinite value. Give rows whose target is a finite number.')
            WHEN n_known + n_numbers > 0 THEN n_classed + n_numbers
            ELSE error('The target has none of the model''s classes, or no values. Give rows labelled as in training.') END AS n_rows,
       wrong AS error,
       1 - usual AS baseline_error,
       (SELECT avg(share) FROM (SELECT avg(is_wrong::INTEGER) AS share FROM __rsql_classified GROUP BY actual)) AS balanced_error,
       (SELECT sum(seconds * (firsts_so_far - firsts / 2)) / nullif(sum(seconds) * sum(firsts), 0) FROM __rsql_margins) AS auc,
       cost AS penalty,
       (SELECT list(pair ORDER BY pair) FROM (SELECT actual, predicted, count(*) AS count FROM __rsql_classified GROUP BY ALL) AS pair) AS confusion,
       1 - coalesce(loss / nullif(baseline, 0), squared / nullif(spread, 0)) AS explained,
       loss AS log_loss,
       (SELECT max(abs(gap)) FROM __rsql_margins) AS ks,
       sqrt(squared) AS rmse,
       absolute AS mae
FROM __rsql_summed, __rsql_measured;
