-- Predicting (Ahmad and Dey, section 4) -----------------------------------------------------------

CREATE OR REPLACE TEMP MACRO _rsql_no_probabilities(link) AS CASE WHEN link IS NULL
    THEN 'This model gives likelihoods, which are not probabilities. Fit with classifier := ''bayes'', or the additive model.'
    ELSE 'This model predicts a number, which has no probabilities. Leave them out.'
END;

-- Each row's prediction, and its score and probability for each class, or its number.
-- `numbered` is from _rsql_cleaned.
CREATE OR REPLACE TEMP MACRO _rsql_scored(numbered, parts) AS TABLE
WITH __rsql_members AS MATERIALIZED (
    FROM _rsql_members(parts)
), __rsql_listed_parts AS MATERIALIZED (
    SELECT role, class, contribution, slope, any_value(low) AS low, list(slot ORDER BY place ASC) AS slots,
           list(edges ORDER BY place ASC) AS cuts, list(starts ORDER BY place ASC) AS starts,
           list(twins ORDER BY place ASC) AS twins, list(specials ORDER BY place ASC) AS specials, list(key ORDER BY place ASC) AS keys
    FROM __rsql_members GROUP BY id, role, class, contribution, slope
), __rsql_keys AS (
    SELECT __rsql_id, slots, __rsql_numbers[slots[1]] AS x,
           list_transform(slots, lambda slot, i: CASE
               WHEN list_contains(specials[i], __rsql_numbers[slot]) THEN 'special ' || __rsql_numbers[slot]
               ELSE _rsql_applied_key(cuts[i], starts[i], twins[i], __rsql_numbers[slot], __rsql_texts[slot])
           END) AS keys
    FROM (SELECT __rsql_id, __rsql_numbers, __rsql_texts FROM query_table(numbered)), __rsql_listed_parts
    WHERE role = 'term'
), __rsql_contributions AS (
    -- Equations 4.1 and 4.2. A value that training did not see adds nothing.
    SELECT __rsql_id, class, contribution + coalesce(slope * (x - low), 0) AS contribution, NULL AS n_rows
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
       max(likelihood) AS __rsql_score, exposure AS __rsql_exposure,
       CASE link WHEN 'identity' THEN greatest(max(likelihood), lowest) WHEN 'log' THEN exp(max(likelihood)) * exposure END AS __rsql_number,
       coalesce(CASE WHEN is_in_seconds THEN to_microseconds(round(__rsql_number * 1e6)::BIGINT)::VARCHAR END,
                __rsql_number::VARCHAR, min({'rarity': -n_rows, 'label': class}) FILTER (is_best).label) AS __rsql_prediction,
       list({'class': class, 'likelihood': likelihood} ORDER BY class ASC) FILTER (class IS NOT NULL) AS __rsql_likelihoods,
       list({'class': class, 'probability': probability} ORDER BY number ASC) FILTER (link = 'softmax') AS __rsql_probabilities
FROM __rsql_compared LEFT JOIN (SELECT class, number FROM _rsql_classes(parts)) USING (class) JOIN (
    SELECT __rsql_id, link, lowest, is_in_seconds, CASE
        WHEN exposure_slot IS NULL THEN 1
        WHEN __rsql_numbers[exposure_slot] > 0 THEN __rsql_numbers[exposure_slot]
        ELSE error('An exposure is missing, or is not above 0. Drop those rows, or give each its time or size.')
    END AS exposure
    FROM (SELECT __rsql_id, __rsql_numbers FROM query_table(numbered)), _rsql_target(parts)
) USING (__rsql_id)
GROUP BY __rsql_id, link, lowest, is_in_seconds, exposure;

-- The source's rows in their order, with `prediction` as text and, for classes, a list of `likelihoods`.
CREATE OR REPLACE TEMP MACRO rsql_predict(source, model, probabilities := false) AS TABLE
WITH __rsql_parts AS MATERIALIZED (
    FROM _rsql_model(source, model, ['attribute'])
), __rsql_checked AS MATERIALIZED (
    FROM __rsql_parts
    UNION ALL BY NAME
    SELECT error(format('There is already a column ''{}'', and it is never overwritten. Rename it.', attribute))::VARCHAR AS role
    FROM _rsql_schema(source)
    WHERE lower(attribute) IN ('prediction', 'likelihoods') OR (probabilities AND lower(attribute) = 'probabilities')
    UNION ALL BY NAME
    SELECT error(_rsql_no_probabilities(link))::VARCHAR AS role
    FROM _rsql_target('__rsql_parts') WHERE probabilities AND link IS DISTINCT FROM 'softmax'
), __rsql_numbered AS MATERIALIZED (
    FROM _rsql_cleaned(source, '__rsql_checked')
)
SELECT COLUMNS(lambda __rsql_name: NOT starts_with(__rsql_name, '__rsql_')),
       COLUMNS('^__rsql_(prediction|likelihoods' || CASE WHEN probabilities THEN '|probabilities' ELSE '' END || ')$') AS '\1'
FROM __rsql_numbered LEFT JOIN _rsql_scored('__rsql_numbered', '__rsql_checked') USING (__rsql_id)
ORDER BY __rsql_id ASC;

CREATE OR REPLACE TEMP MACRO _rsql_deviance(y, mean) AS 2 * (CASE WHEN y > 0 THEN y * ln(y / mean) ELSE 0 END - y + mean);

-- One row: how well the model predicts the source's target.
CREATE OR REPLACE TEMP MACRO rsql_evaluate(source, model) AS TABLE
WITH __rsql_parts AS MATERIALIZED (
    FROM _rsql_model(source, model, ['attribute', 'model'])
), __rsql_numbered AS MATERIALIZED (
    FROM _rsql_weighted(source, '__rsql_parts', NULL) WHERE weight > 0
), __rsql_target AS MATERIALIZED (
    FROM _rsql_target('__rsql_parts')
), __rsql_classes AS MATERIALIZED (
    FROM _rsql_classes('__rsql_parts')
), __rsql_labelled AS MATERIALIZED (
    SELECT scored.*, weight, kind, costs, exposure_slot IS NOT NULL AS is_rate, __rsql_texts[slot] AS y_text,
           __rsql_numbers[slot] / CASE WHEN is_in_seconds THEN 1e6 ELSE 1 END AS y
    FROM __rsql_numbered JOIN _rsql_scored('__rsql_numbered', '__rsql_parts') AS scored USING (__rsql_id), __rsql_target
    WHERE y IS NOT NULL OR y_text IS NOT NULL
), __rsql_classified AS MATERIALIZED (
    SELECT coalesce(known.class, _rsql_label(kind, y, y_text)) AS actual, weight,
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
    SELECT seconds, firsts, sum(firsts) OVER (ORDER BY margin ASC) AS firsts_so_far,
           firsts_so_far / nullif(sum(firsts) OVER (), 0) - sum(seconds) OVER (ORDER BY margin ASC) / nullif(sum(seconds) OVER (), 0) AS gap
    FROM (
        SELECT margin, coalesce(sum(weight) FILTER (is_second), 0) AS seconds, coalesce(sum(weight) FILTER (NOT is_second), 0) AS firsts
        FROM __rsql_classified WHERE (SELECT count(*) FROM __rsql_classes) = 2 GROUP BY margin
    )
), __rsql_measured AS (
    SELECT coalesce(sum(weight), 0)::BIGINT AS n_numbers, weighted_avg(pow(y - __rsql_number, 2), weight) AS squared,
           weighted_avg(abs(y - __rsql_number), weight) AS absolute, weighted_avg(pow(y - value::DOUBLE, 2), weight) AS spread,
           weighted_avg(y - value::DOUBLE, weight) AS moved, weighted_avg(__rsql_number - y, weight) AS bias,
           weighted_avg(abs(y - guessed), weight) AS guessing,
           sum(CASE WHEN is_rate THEN weight * _rsql_deviance(y, __rsql_number) END)
               / nullif(sum(CASE WHEN is_rate THEN weight * _rsql_deviance(y, guessed) END), 0) AS deviance_left
    FROM (SELECT *, value::DOUBLE * __rsql_exposure AS guessed FROM __rsql_labelled, (SELECT value FROM __rsql_parts WHERE role = 'measure'))
), __rsql_summed AS (
    SELECT coalesce(sum(weight), 0)::BIGINT AS n_classed, count(number) AS n_known,
           weighted_avg(is_wrong::INTEGER, weight) AS wrong, weighted_avg(is_majority::INTEGER, weight) AS usual,
           weighted_avg(cost, weight) AS cost, weighted_avg(loss, weight) AS loss, weighted_avg(baseline, weight) AS baseline
    FROM __rsql_classified
)
SELECT CASE WHEN isinf(squared) THEN error('The target holds an infinite value. Give rows whose target is a finite number.')
            WHEN n_known + n_numbers > 0 THEN n_classed + n_numbers
            ELSE error('The target has none of the model''s classes, or no values. Give rows labelled as in training.') END AS n_rows,
       wrong AS error,
       1 - usual AS baseline_error,
       (SELECT avg(share) FROM (SELECT weighted_avg(is_wrong::INTEGER, weight) AS share FROM __rsql_classified GROUP BY actual)) AS balanced_error,
       (SELECT sum(seconds * (firsts_so_far - firsts / 2)) / nullif(sum(seconds) * sum(firsts), 0) FROM __rsql_margins) AS auc,
       cost AS penalty,
       (SELECT list(pair ORDER BY pair ASC) FROM (SELECT actual, predicted, sum(weight)::BIGINT AS count FROM __rsql_classified GROUP BY ALL) AS pair) AS confusion,
       1 - coalesce(loss / nullif(baseline, 0), deviance_left, squared / nullif(spread, 0)) AS explained,
       loss AS log_loss,
       (SELECT max(abs(gap)) FROM __rsql_margins) AS ks,
       sqrt(squared) AS rmse,
       absolute AS mae,
       CASE WHEN deviance_left IS NULL AND spread - moved * moved > 1e-12 * spread THEN 1 - squared / (spread - moved * moved) END AS r2,
       bias,
       guessing AS baseline_mae
FROM __rsql_summed, __rsql_measured;
