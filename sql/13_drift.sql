-- Drift -------------------------------------------------------------------------------------------

-- The groups of each attribute, and with a NULL attribute those of the score. A group of symbols has a row for each.
CREATE OR REPLACE TEMP MACRO _rsql_groups(parts) AS TABLE
SELECT share.attribute, own.position AS place, own.slot, share.position AS grouped, share.n_rows AS trained, share.low, share.high,
       coalesce(share.class, _rsql_stored_key(own.kind, share.value, share.low, share.high)) AS key, own.width,
       share.value IS NOT NULL AND NOT coalesce(list_contains(list_transform(
           (own.details::JSON -> 'special_values')::VARCHAR[], lambda special: _rsql_stored_key(own.kind, special, NULL::DOUBLE, NULL::DOUBLE)
       ), key), false) AS is_label
FROM query_table(parts) AS share LEFT JOIN query_table(parts) AS own ON own.role = 'attribute' AND own.attribute = share.attribute
WHERE share.role = 'share';

-- What is grouped: each attribute's cell, and the score. That is a number's, the second of two classes' over the
-- first's, or else the predicted class.
CREATE OR REPLACE TEMP MACRO _rsql_watched(numbered, parts) AS TABLE
SELECT __rsql_id, attribute, __rsql_numbers[slot] AS number, __rsql_texts[slot] AS text
FROM query_table(numbered), (SELECT attribute, slot FROM query_table(parts) WHERE role = 'attribute')
UNION ALL
SELECT __rsql_id, NULL,
       CASE WHEN labels IS NULL THEN __rsql_score WHEN len(labels) = 2 THEN list_sum(list_transform(
           __rsql_likelihoods, lambda one: CASE WHEN one.class = labels[2] THEN 1 ELSE -1 END * one.likelihood)) END,
       CASE WHEN len(labels) > 2 THEN __rsql_prediction END
FROM _rsql_scored(numbered, parts), (SELECT list(class ORDER BY number ASC) AS labels FROM _rsql_classes(parts));

-- A group's part of the population stability index. One that is empty on one side counts as half a row there.
CREATE OR REPLACE TEMP MACRO _rsql_psi(one, other, ones, others) AS
    (greatest(other, 0.5e0) / others - greatest(one, 0.5e0) / ones) * ln(greatest(other, 0.5e0) / others / (greatest(one, 0.5e0) / ones));

-- The index of each attribute, by the rows of its groups `before` and `after`, with the mean and the standard deviation that it
-- would have by chance. A group's rows would then fall to the smaller side as a binomial, which for a large group gives a χ².
CREATE OR REPLACE TEMP MACRO _rsql_stability(groups) AS TABLE
WITH __rsql_sided AS (
    SELECT period, attribute, is_apart, before + after AS total, sum(before) OVER own AS ones, sum(after) OVER own AS others,
           _rsql_psi(before, after, ones, others) AS psi, least(ones, others) AS few, greatest(ones, others) AS many,
           few / (few + many) AS share, 1 / few + 1 / many AS unit, row_number() OVER () AS id
    FROM query_table(groups) WHERE before + after > 0
    WINDOW own AS (PARTITION BY period, attribute, is_apart)
), __rsql_moments AS (
    SELECT period, attribute, is_apart, psi, coalesce(sum(chance * part), unit) AS mean,
           CASE WHEN count(chance) = 0 THEN 2 * unit * unit ELSE greatest(sum(chance * part * part) - mean * mean, 0) END AS variance
    FROM (
        SELECT *, _rsql_psi(k, total - k, few, many) AS part,
               exp(lgamma(total + 1) - lgamma(k + 1) - lgamma(total - k + 1) + k * ln(share) + (total - k) * ln(1 - share)) AS chance
        FROM __rsql_sided LEFT JOIN range(61) AS counts(k) ON total * share < 20 AND k <= total
    )
    GROUP BY id, period, attribute, is_apart, psi, unit
)
SELECT period, attribute, is_apart, sum(psi) AS psi, sum(psi) - sum(mean) AS excess, sqrt(sum(variance)) AS spread
FROM __rsql_moments GROUP BY period, attribute, is_apart;

-- Each group's rows `before`, and `after` in each `period`. The values that training never saw are the group NULL, and those below
-- and above its range are the groups -1 and -2.
CREATE OR REPLACE TEMP MACRO _rsql_compared(numbered, parts) AS TABLE
WITH __rsql_groups AS MATERIALIZED (
    FROM _rsql_groups(parts)
), __rsql_cuts AS (
    SELECT attribute, list(low ORDER BY low ASC NULLS LAST) FILTER (low < high) AS cuts, list(low) FILTER (low = high) AS specials,
           any_value(width) AS bits, _rsql_starts(cuts, bits) AS starts, _rsql_twins(cuts, bits) AS twins
    FROM __rsql_groups GROUP BY attribute
), __rsql_ends AS (
    SELECT ends.attribute, ends.low - (own.kind = 'float')::INTEGER * _rsql_single(ends.low) AS lowest,
           ends.high + (own.kind = 'float')::INTEGER * _rsql_single(ends.high) AS highest
    FROM query_table(parts) AS ends JOIN query_table(parts) AS own ON own.role = 'attribute' AND own.attribute = ends.attribute
    WHERE ends.role = 'range'
), __rsql_keyed AS (
    SELECT period, watched.attribute, sum(weight) AS n,
           CASE WHEN list_contains(specials, number) THEN NULL WHEN number < lowest THEN -1 WHEN number > highest THEN -2 END AS side,
           CASE WHEN list_contains(specials, number) THEN 'special ' || number ELSE _rsql_applied_key(cuts, starts, twins, number, text) END AS key
    FROM _rsql_watched(numbered, parts) AS watched
    JOIN __rsql_cuts AS cut ON watched.attribute IS NOT DISTINCT FROM cut.attribute
    LEFT JOIN __rsql_ends AS ends ON watched.attribute = ends.attribute
    JOIN query_table(numbered) USING (__rsql_id)
    GROUP BY ALL
), __rsql_counted AS (
    SELECT coalesce(known.period, seen.period) AS period, coalesce(known.attribute, seen.attribute) AS attribute,
           coalesce(grouped, side) AS grouped, any_value(place) AS place,
           coalesce(any_value(trained), 0) AS before, coalesce(sum(n), 0) AS after, coalesce(bool_or(is_label), false) AS is_label
    FROM (FROM __rsql_groups, (SELECT DISTINCT period FROM query_table(numbered))) AS known FULL JOIN __rsql_keyed AS seen
        ON known.period = seen.period AND known.attribute IS NOT DISTINCT FROM seen.attribute AND known.key IS NOT DISTINCT FROM seen.key AND side IS NULL
    GROUP BY ALL
)
SELECT *, is_label AND 100 * before < sum(before) OVER (PARTITION BY period, attribute) AS is_small,
       attribute IN (SELECT attribute FROM __rsql_ends) AS has_range
FROM __rsql_counted;

-- How far each attribute, and the score, have moved from the training rows, worst first.
CREATE OR REPLACE TEMP MACRO rsql_drift(source, model, "by" := NULL) AS TABLE
WITH __rsql_parts AS MATERIALIZED (
    FROM _rsql_model(source, model, ['attribute'])
), __rsql_period AS MATERIALIZED (
    SELECT any_value(position) AS slot FROM _rsql_schema(source) WHERE folded = _rsql_folded("by"::VARCHAR) AND kind <> 'unusable'
), __rsql_numbered AS MATERIALIZED (
    SELECT * EXCLUDE (slot),
           dense_rank() OVER (ORDER BY __rsql_numbers[slot] ASC NULLS LAST, __rsql_texts[slot] COLLATE C ASC NULLS LAST) AS period
    FROM _rsql_weighted(source, '__rsql_parts', "by"), __rsql_period WHERE weight > 0
), __rsql_problem AS MATERIALIZED (
    SELECT CASE
        WHEN (SELECT max(version) FROM __rsql_parts) = 1
            THEN 'This model holds no training shares to compare with, because it is of format version 1. Fit it again.'
        WHEN coalesce(sum(weight), 0) = 0 THEN 'The table has no rows, so there is no drift to measure. Give some rows.'
        WHEN "by" IS NOT NULL AND (SELECT slot IS NULL FROM __rsql_period)
            THEN format('by: there is no plain column ''{}''. Name one, such as the month.', "by")
        WHEN max(period) > 1001 THEN format('by := ''{}'' has more than 1,000 values, which is the limit. Name a coarser column.', "by")
    END AS problem
    FROM __rsql_numbered
), __rsql_compared AS MATERIALIZED (
    FROM _rsql_compared('__rsql_numbered', '__rsql_parts') WHERE (SELECT problem IS NULL FROM __rsql_problem)
), __rsql_pooled AS MATERIALIZED (
    -- Small labels count together, where unseen ones are taken to be as common as those that training saw once. They also count
    -- apart, but for the very smallest, which then join the unseen ones.
    SELECT period, attribute, is_apart, sum(before) AS before, sum(after) AS after
    FROM (
        SELECT period, attribute, false AS is_apart, CASE WHEN is_small THEN -3 ELSE grouped END AS pool, after,
               CASE WHEN is_small AND before = 1 THEN 0 ELSE before END AS before
        FROM __rsql_compared
        UNION ALL
        SELECT period, attribute, false, NULL, 0, 1 FROM __rsql_compared WHERE is_small AND before = 1
        UNION ALL
        SELECT period, attribute, true, CASE WHEN NOT is_small OR before + after >= 10 THEN grouped END, after, before FROM __rsql_compared
    )
    GROUP BY period, attribute, is_apart, pool
), __rsql_stability AS MATERIALIZED (
    FROM _rsql_stability('__rsql_pooled')
), __rsql_indices AS (
    SELECT own.period, own.attribute, own.psi,
           CASE WHEN own.excess > 3 * own.spread THEN (own.excess >= 0.1e0)::INTEGER + (own.excess > 0.25e0)::INTEGER ELSE 0 END AS level
    FROM __rsql_stability AS own
    JOIN __rsql_stability AS apart ON apart.is_apart AND own.period = apart.period AND own.attribute IS NOT DISTINCT FROM apart.attribute
    JOIN __rsql_stability AS together
        ON NOT together.is_apart AND own.period = together.period AND own.attribute IS NOT DISTINCT FROM together.attribute
    WHERE own.is_apart = (apart.excess - together.excess > 3 * apart.spread)
    UNION ALL BY NAME
    SELECT error(problem)::DOUBLE AS psi FROM __rsql_problem WHERE problem IS NOT NULL
), __rsql_shares AS (
    SELECT period AS own_period, attribute AS name, min(place) AS place, sum(after)::BIGINT AS n_rows,
           CASE WHEN attribute IS NOT NULL THEN coalesce(sum(after) FILTER (grouped = 0), 0) / sum(after) END AS missing_share,
           CASE WHEN attribute IS NOT NULL THEN coalesce(sum(after) FILTER (grouped IS NULL), 0) / sum(after) END AS unseen_share,
           CASE WHEN bool_or(has_range) THEN coalesce(sum(after) FILTER (grouped < 0), 0) / sum(after) END AS outside_share
    FROM __rsql_compared GROUP BY period, attribute
)
SELECT * EXCLUDE (__rsql_id, __rsql_rank)
FROM (
    SELECT unnest(own), attribute, psi, ['stable', 'shifted', 'changed'][level + 1] AS verdict, missing_share, unseen_share, outside_share,
           n_rows AS rows, row_number() OVER (ORDER BY period ASC, level DESC, round(psi, 12) DESC, place ASC NULLS LAST) AS __rsql_rank
    FROM __rsql_indices LEFT JOIN __rsql_shares ON period = own_period AND attribute IS NOT DISTINCT FROM name
    LEFT JOIN (SELECT period, any_value(__rsql_by) AS own FROM __rsql_numbered GROUP BY period) USING (period)
)
ORDER BY __rsql_rank ASC;
