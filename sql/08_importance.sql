-- Importance and the shortlist (ours) -------------------------------------------------------------

-- Each row is predicted from the other rows of its value, shrunk by α average rows. These give the loss
-- under each α, and the `baseline` loss of the average.
CREATE OR REPLACE TEMP MACRO _rsql_shrinkages() AS TABLE SELECT pow(4, range) AS alpha FROM range(6);

CREATE OR REPLACE TEMP MACRO _rsql_class_losses(cells) AS TABLE
WITH __rsql_classed AS (
    FROM query_table(cells) WHERE NOT is_number
)
SELECT position, -sum(count * ln((count - 1 + alpha * in_class / n) / (with_value - 1 + alpha))) AS loss,
       -sum(count * ln(in_class / n)) AS baseline
FROM _rsql_margins('__rsql_classed', 'value'), _rsql_shrinkages()
GROUP BY position, alpha;

CREATE OR REPLACE TEMP MACRO _rsql_number_losses(cells) AS TABLE
WITH __rsql_centred AS (
    SELECT position, code, count, class_number - sum(count * class_number) OVER own / sum(count) OVER own AS y
    FROM query_table(cells) WHERE is_number AND count IS NOT NULL
    WINDOW own AS (PARTITION BY position)
), __rsql_moments AS (
    SELECT position, sum(count) AS t, sum(count * y) AS firsts, sum(count * y * y) AS squares
    FROM __rsql_centred GROUP BY position, code
)
SELECT position,
       sum((pow(t + alpha, 2) * squares - (t + 2 * alpha) * firsts * firsts) / pow(t - 1 + alpha, 2)) AS loss,
       sum(squares) AS baseline
FROM __rsql_moments, _rsql_shrinkages()
GROUP BY position, alpha;

-- Σ (p - q) · ln(p/q) over a value's shares of two classes, with 0.5 added to every cell.
CREATE OR REPLACE TEMP MACRO _rsql_information_values(cells) AS TABLE
WITH __rsql_sides AS (
    SELECT position, 0.5e0 + coalesce(sum(count) FILTER (class = one), 0) AS ones,
           0.5e0 + coalesce(sum(count) FILTER (class <> one), 0) AS others
    FROM query_table(cells),
         (SELECT min(class) AS one FROM query_table(cells) WHERE NOT is_number HAVING count(DISTINCT class) = 2)
    WHERE count IS NOT NULL
    GROUP BY position, code
)
SELECT position, sum((p - q) * ln(p / q)) AS information_value
FROM (
    SELECT position, ones / sum(ones) OVER own AS p, others / sum(others) OVER own AS q
    FROM __rsql_sides WINDOW own AS (PARTITION BY position)
)
GROUP BY position;

-- The share of the uncertainty about a class or a number that each column removes alone, best first.
CREATE OR REPLACE TEMP MACRO rsql_importance(
    source, target, task := 'auto',
    include := NULL, exclude := [], categorical := [], numeric := [], bins := 10, binning := 'auto'
) AS TABLE
WITH __rsql_asked AS MATERIALIZED (
    SELECT unnest(options) FROM (SELECT _rsql_options(
        include, exclude, categorical, numeric, bins, binning,
        [_rsql_one_of('task', task, ['auto', 'classification', 'regression'])], [], task) AS options)
), __rsql_cells AS MATERIALIZED (
    FROM _rsql_cells(source, target, '__rsql_asked', bins)
), __rsql_removed AS (
    SELECT position, 1 - min(loss) / nullif(max(baseline), 0) AS removed
    FROM (FROM _rsql_class_losses('__rsql_cells') UNION ALL FROM _rsql_number_losses('__rsql_cells'))
    GROUP BY position
), __rsql_informed AS (
    SELECT position, attribute, CASE WHEN removed > 1e-12 THEN removed ELSE 0 END AS score,
           coalesce(sum(count) FILTER (value IS NULL), 0) / sum(count) AS missing_share
    FROM __rsql_cells JOIN __rsql_removed USING (position)
    GROUP BY position, attribute, removed
)
SELECT attribute, score AS information, information_value, missing_share, NULL::VARCHAR AS reading
FROM _rsql_ranked('__rsql_informed') LEFT JOIN _rsql_information_values('__rsql_cells') USING (position)
ORDER BY place ASC;

-- A cell's part of Q, the bits that it takes to tell a row's class from the other rows of its block. It has
-- m of the block's t rows, and its class has c of all the n rows.
CREATE OR REPLACE TEMP MACRO _rsql_bits(m, t, c, n) AS -m * log2((m - 1 + c / n) / t) / n;

-- The best attributes that do not repeat each other. An attribute A gains the least, over those
-- already picked, of Q({S}) - Q({S, A}).
CREATE OR REPLACE TEMP MACRO rsql_shortlist(
    source, target, top := 10, keep := [],
    include := NULL, exclude := [], categorical := [], numeric := [], bins := 10, binning := 'auto'
) AS TABLE
WITH RECURSIVE __rsql_asked AS MATERIALIZED (
    SELECT unnest(options) FROM (SELECT _rsql_options(
        include, exclude, categorical, numeric, bins, binning, [_rsql_whole_between('top', coalesce(top, 0), 1, 100000)], keep) AS options)
), __rsql_cells AS MATERIALIZED (
    FROM _rsql_cells(source, target, '__rsql_asked', bins)
), __rsql_distinct AS MATERIALIZED (
    SELECT *, sum(held) OVER (PARTITION BY class) AS in_class, sum(held) OVER () AS n
    FROM (
        SELECT __rsql_keys AS keys, __rsql_class AS class, count(*) AS held
        FROM _rsql_keyed(source, target, '__rsql_cells', NULL::VARCHAR[]) GROUP BY ALL
    )
), __rsql_alone AS MATERIALIZED (
    SELECT attribute, row_number() OVER (ORDER BY position ASC) AS slot, _rsql_place_of(_rsql_names(keep), attribute) AS kept,
           sum(_rsql_bits(count, with_value, in_class, n)) AS bits,
           sum(count / in_class * _rsql_bits(in_class, n, in_class, n)) - bits AS own
    FROM _rsql_margins('__rsql_cells', 'value')
    GROUP BY position, attribute
), __rsql_rounds(round, slot, gain, limiting, is_picked) AS (
    -- A round has a row for each attribute that is still waiting, of which one is picked.
    SELECT 1, slot, 'inf'::DOUBLE, NULL::BIGINT, row_number() OVER (ORDER BY kept ASC NULLS LAST, is_best DESC, slot ASC) = 1
    FROM (SELECT *, own >= max(own) OVER () - 1e-12 AS is_best FROM __rsql_alone)
    UNION ALL
    (
        WITH __rsql_joint AS (
            SELECT latest.slot AS latest, waiting.slot, sum(held) AS m, in_class, n,
                   sum(sum(held)) OVER (PARTITION BY waiting.slot, keys[latest.slot], keys[waiting.slot]) AS t
            FROM __rsql_rounds AS latest, __rsql_rounds AS waiting, __rsql_distinct
            WHERE latest.is_picked AND NOT waiting.is_picked
              AND latest.round < greatest(TRY_CAST(top AS BIGINT), len(_rsql_names(keep)))
            GROUP BY latest.slot, waiting.slot, keys[latest.slot], keys[waiting.slot], class, in_class, n
        ), __rsql_added AS (
            SELECT latest, joint.slot, any_value(bits) - sum(_rsql_bits(m, t, in_class, n)) AS added
            FROM __rsql_joint AS joint JOIN __rsql_alone AS alone ON alone.slot = latest
            GROUP BY ALL
        ), __rsql_lowered AS (
            SELECT round + 1 AS next_round, slot, kept,
                   CASE WHEN added < gain - 1e-12 THEN added ELSE gain END AS least_gain,
                   CASE WHEN added < gain - 1e-12 THEN latest ELSE limiting END AS limited_by
            FROM __rsql_rounds JOIN __rsql_added USING (slot) JOIN __rsql_alone USING (slot)
        )
        SELECT next_round, slot, least_gain, limited_by,
               row_number() OVER (ORDER BY kept ASC NULLS LAST, is_best DESC, slot ASC) = 1 AND (kept IS NOT NULL OR least_gain > 1e-12)
        FROM (SELECT *, least_gain >= max(least_gain) OVER () - 1e-12 AS is_best FROM __rsql_lowered)
    )
)
-- An earlier pick overlaps with an attribute if it takes away a fifth of what that gains alone.
SELECT alone.attribute, CASE WHEN round = 1 THEN alone.own ELSE picks.gain END AS gain,
       CASE WHEN alone.own > 1e-12 AND alone.own - picks.gain >= 0.2e0 * alone.own - 1e-12 THEN earlier.attribute END AS overlaps_with
FROM __rsql_rounds AS picks JOIN __rsql_alone AS alone USING (slot) LEFT JOIN __rsql_alone AS earlier ON earlier.slot = limiting
WHERE is_picked
ORDER BY round ASC;
