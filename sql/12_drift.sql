-- Drift -------------------------------------------------------------------------------------------

-- The groups of each attribute, and with a NULL attribute those of the score. A group of symbols has a row for each.
CREATE OR REPLACE TEMP MACRO _rsql_groups(parts) AS TABLE
SELECT share.attribute, own.position AS place, own.slot, share.position AS grouped, share.n_rows AS trained, share.low, share.high,
       coalesce(share.class, _rsql_stored_key(own.kind, share.value, share.low, share.high)) AS key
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

-- How far each attribute, and the score, have moved from the training rows, worst first.
CREATE OR REPLACE TEMP MACRO rsql_drift(source, model) AS TABLE
WITH __rsql_parts AS MATERIALIZED (
    FROM _rsql_model(source, model, ['attribute'])
), __rsql_groups AS MATERIALIZED (
    FROM _rsql_groups('__rsql_parts')
), __rsql_numbered AS MATERIALIZED (
    SELECT __rsql_numbers, __rsql_texts, __rsql_id, CASE WHEN __rsql_weight IS NULL THEN 1 ELSE __rsql_numbers[__rsql_weight] END AS weight
    FROM _rsql_cleaned(source, '__rsql_parts'), (
        SELECT any_value(found.position) AS __rsql_weight
        FROM _rsql_schema(source) AS found JOIN __rsql_parts ON role = 'model' AND found.folded = _rsql_folded(details::JSON ->> 'weight')
    )
), __rsql_cuts AS (
    SELECT attribute, list(low ORDER BY low ASC NULLS LAST) FILTER (low < high) AS cuts, list(low) FILTER (low = high) AS specials
    FROM __rsql_groups GROUP BY attribute
), __rsql_keyed AS (
    SELECT watched.attribute, sum(weight) AS n,
           CASE WHEN list_contains(specials, number) THEN 'special ' || number ELSE _rsql_key(cuts, number, text) END AS key
    FROM _rsql_watched('__rsql_numbered', '__rsql_parts') AS watched
    JOIN __rsql_cuts AS cut ON watched.attribute IS NOT DISTINCT FROM cut.attribute
    JOIN __rsql_numbered USING (__rsql_id)
    GROUP BY ALL
), __rsql_compared AS (
    -- The values that training never saw have no group, and are one together.
    SELECT coalesce(known.attribute, seen.attribute) AS attribute, grouped, any_value(place) AS place,
           coalesce(any_value(trained), 0) AS before, coalesce(sum(n), 0) AS after
    FROM __rsql_groups AS known FULL JOIN __rsql_keyed AS seen
        ON known.attribute IS NOT DISTINCT FROM seen.attribute AND known.key IS NOT DISTINCT FROM seen.key
    GROUP BY ALL
), __rsql_shares AS (
    -- A group that is empty on one side counts as half a row there, and one that is empty on both counts for nothing.
    SELECT *, greatest(before, 0.5e0) / sum(before) OVER own AS p, greatest(after, 0.5e0) / sum(after) OVER own AS q
    FROM __rsql_compared WHERE before + after > 0
    WINDOW own AS (PARTITION BY attribute)
), __rsql_problem AS (
    SELECT CASE
        WHEN (SELECT max(version) FROM __rsql_parts) = 1
            THEN 'This model holds no training shares to compare with, because it is of format version 1. Fit it again.'
        WHEN bool_or(weight IS NULL OR weight < 0 OR weight % 1 <> 0)
            THEN 'The weights must be whole numbers from 0 up. Mend them, or drop their column.'
        WHEN coalesce(sum(weight), 0) = 0 THEN 'The table has no rows, so there is no drift to measure. Give some rows.'
    END AS problem
    FROM __rsql_numbered
), __rsql_indices AS (
    SELECT attribute, min(place) AS place, sum((q - p) * ln(q / p)) AS psi,
           CASE WHEN attribute IS NOT NULL THEN coalesce(sum(after) FILTER (grouped = 0), 0) / sum(after) END AS missing_share,
           CASE WHEN attribute IS NOT NULL THEN coalesce(sum(after) FILTER (grouped IS NULL), 0) / sum(after) END AS unseen_share
    FROM __rsql_shares, __rsql_problem WHERE problem IS NULL
    GROUP BY attribute
    UNION ALL BY NAME
    SELECT error(problem)::DOUBLE AS psi FROM __rsql_problem WHERE problem IS NOT NULL
)
SELECT attribute, psi, CASE WHEN psi < 0.1e0 THEN 'stable' WHEN psi <= 0.25e0 THEN 'shifted' ELSE 'changed' END AS verdict,
       missing_share, unseen_share
FROM __rsql_indices
ORDER BY round(psi, 12) DESC, place ASC NULLS LAST;
