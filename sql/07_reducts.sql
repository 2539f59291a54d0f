-- Measures and reducts (Caballero et al., section 3) ----------------------------------------------

CREATE OR REPLACE TEMP MACRO _rsql_measure_checks(h_attributes, h_size, attribute_costs, cost_measure, cost_weight) AS [
    _rsql_whole_between('h_attributes', coalesce(h_attributes, 0), 1, 16),
    _rsql_whole_between('h_size', coalesce(h_size, 0), 1, 16),
    _rsql_one_of('cost_measure', cost_measure, ['nunez', 'schlimmer_tan']),
    CASE WHEN NOT coalesce(cost_weight BETWEEN 0 AND 1, false) THEN 'cost_weight must be from 0 to 1.' END,
    CASE WHEN list_min(map_values(attribute_costs::MAP(VARCHAR, DOUBLE))) < 0 THEN 'A cost must be from 0 up.'
         WHEN list_min(map_values(attribute_costs::MAP(VARCHAR, DOUBLE))) = 0 AND cost_measure = 'schlimmer_tan'
         THEN 'schlimmer_tan divides by the cost, so every cost must be above 0. Raise the zeros, or use nunez.'
    END
];

CREATE OR REPLACE TEMP MACRO _rsql_cost(prices, name) AS coalesce(map_values(prices)[_rsql_place_of(map_keys(prices), name)], 1);

-- `slot` is an attribute's place in the keys of `blocks`.
CREATE OR REPLACE TEMP MACRO _rsql_measures(cells, blocks, h_attributes, h_size, costs, cost_measure, cost_weight) AS TABLE
WITH __rsql_cell_bits AS (
    SELECT *, count * log2(with_value / count) / n AS spread, count * log2(n / in_class) / n AS prior
    FROM _rsql_margins(cells, 'value')
), __rsql_values AS (
    SELECT position, attribute, with_value / n AS share, count(*) AS classes, sum(prior - spread) AS gained
    FROM __rsql_cell_bits
    GROUP BY position, attribute, code, with_value, n
), __rsql_information AS (
    SELECT position, attribute, row_number() OVER (ORDER BY position ASC) AS slot,
           sum(share * exp(1 - classes)) AS score,                               -- R, equation 1
           CASE WHEN count(*) > 1 THEN greatest(sum(gained), 0) ELSE 0 END AS gain,  -- equation 9
           -sum(share * log2(share)) AS split                                    -- equation 7
    FROM __rsql_values
    GROUP BY position, attribute
), __rsql_leading AS (
    SELECT list(slot ORDER BY slot ASC) AS slots FROM _rsql_ranked('__rsql_information') WHERE place <= least(h_attributes, 16)
), __rsql_combinations AS (                                                      -- equation 2
    SELECT list_filter(slots, lambda each, i: (bits >> (i - 1)) & 1 = 1) AS combination
    FROM (SELECT slots, unnest(range(1 << len(slots))) AS bits FROM __rsql_leading)
    WHERE bit_count(bits) = least(h_size, len(slots))
), __rsql_coarser AS (
    SELECT combination, sum(n) AS held, count(class) = count(*) AND min(class) = max(class) AS is_pure
    FROM query_table(blocks), __rsql_combinations
    GROUP BY combination, list_select(keys, combination)
), __rsql_dependencies AS (                                                      -- equation 4
    SELECT unnest(combination) AS slot, coalesce(sum(held) FILTER (is_pure), 0) / sum(held) AS dependency
    FROM __rsql_coarser
    GROUP BY combination
)
SELECT position, slot, attribute, score AS relevance,
       coalesce(summed, 0) AS h,                                                 -- equation 6
       gain,
       CASE WHEN split > 0 THEN gain / split ELSE 0 END AS gain_ratio,           -- equation 8
       CASE WHEN cost_measure = 'nunez'
            THEN (pow(2, gain) - 1) / pow(_rsql_cost(costs::MAP(VARCHAR, DOUBLE), attribute) + 1, cost_weight)  -- equation 12
            ELSE gain * gain / _rsql_cost(costs::MAP(VARCHAR, DOUBLE), attribute)                               -- equation 11
       END AS cost_gain
FROM __rsql_information
LEFT JOIN (SELECT slot, sum(dependency) AS summed FROM __rsql_dependencies GROUP BY slot) USING (slot);

-- Two distinct rows must stay apart exactly when their verdicts differ. Undecided rows share one
-- verdict to preserve the positive region, and get one each to preserve pairs.
CREATE OR REPLACE TEMP MACRO _rsql_verdicts(blocks, preserve) AS TABLE
SELECT keys, CASE WHEN class IS NOT NULL THEN dense_rank() OVER (ORDER BY class ASC)
                  WHEN preserve = 'pairs' THEN -row_number() OVER ()
                  ELSE 0 END AS verdict
FROM query_table(blocks);

-- The measures by which RSReduct orders attributes. Costs are a MAP from name to cost.
CREATE OR REPLACE TEMP MACRO rsql_measures(
    source, target,
    h_attributes := 6, h_size := 2, attribute_costs := NULL, cost_measure := 'nunez', cost_weight := 0.1,
    include := NULL, exclude := [], categorical := [], numeric := [], bins := 10, binning := 'auto'
) AS TABLE
WITH __rsql_asked AS MATERIALIZED (
    SELECT unnest(options) FROM (SELECT _rsql_options(
        include, exclude, categorical, numeric, bins, binning,
        _rsql_measure_checks(h_attributes, h_size, attribute_costs, cost_measure, cost_weight),
        map_keys(attribute_costs::MAP(VARCHAR, DOUBLE))) AS options)
), __rsql_cells AS MATERIALIZED (
    FROM _rsql_cells(source, target, '__rsql_asked', bins)
), __rsql_blocks AS (
    FROM _rsql_blocks(source, target, '__rsql_cells', NULL::VARCHAR[])
)
SELECT attribute, relevance, h, gain, gain_ratio, cost_gain
FROM _rsql_measures('__rsql_cells', '__rsql_blocks', h_attributes, h_size, attribute_costs, cost_measure, cost_weight)
ORDER BY position ASC;

-- The attributes that every reduct holds: without any one of them, two rows would be confused.
CREATE OR REPLACE TEMP MACRO rsql_core(
    source, target, preserve := 'positive_region',
    include := NULL, exclude := [], categorical := [], numeric := [], bins := 10, binning := 'auto'
) AS TABLE
WITH __rsql_asked AS MATERIALIZED (
    SELECT unnest(options) FROM (SELECT _rsql_options(
        include, exclude, categorical, numeric, bins, binning,
        [_rsql_one_of('preserve', preserve, ['positive_region', 'pairs'])]) AS options)
), __rsql_cells AS MATERIALIZED (
    FROM _rsql_cells(source, target, '__rsql_asked', bins)
), __rsql_blocks AS (
    FROM _rsql_blocks(source, target, '__rsql_cells', NULL::VARCHAR[])
), __rsql_slots AS (
    SELECT attribute, row_number() OVER (ORDER BY position ASC) AS slot
    FROM (SELECT DISTINCT position, attribute FROM __rsql_cells WHERE count IS NOT NULL)
), __rsql_confused AS (
    SELECT slot
    FROM _rsql_verdicts('__rsql_blocks', preserve), __rsql_slots
    GROUP BY slot, keys[:slot - 1] || keys[slot + 1:]
    HAVING min(verdict) < max(verdict)
)
SELECT attribute FROM __rsql_slots SEMI JOIN __rsql_confused USING (slot) ORDER BY slot ASC;

-- RSReduct. Taking the shortest prefix that meets Condition I and pruning it from last to first
-- equals going through the whole order from last to first, and dropping each needless attribute.
CREATE OR REPLACE TEMP MACRO rsql_reduct(
    source, target, heuristic := 1, preserve := 'positive_region',
    h_attributes := 6, h_size := 2, attribute_costs := NULL, cost_measure := 'nunez', cost_weight := 0.1,
    include := NULL, exclude := [], categorical := [], numeric := [], bins := 10, binning := 'auto'
) AS TABLE
WITH RECURSIVE __rsql_asked AS MATERIALIZED (
    SELECT unnest(options) FROM (SELECT _rsql_options(
        include, exclude, categorical, numeric, bins, binning,
        _rsql_measure_checks(h_attributes, h_size, attribute_costs, cost_measure, cost_weight) || [
            _rsql_one_of('heuristic', heuristic, ['1', '2', '3']),
            _rsql_one_of('preserve', preserve, ['positive_region', 'pairs']),
            CASE WHEN attribute_costs IS NOT NULL AND heuristic::VARCHAR <> '3'
                 THEN 'Heuristics 1 and 2 ignore costs. Use heuristic := 3.' END
        ],
        map_keys(attribute_costs::MAP(VARCHAR, DOUBLE))) AS options)
), __rsql_cells AS MATERIALIZED (
    FROM _rsql_cells(source, target, '__rsql_asked', bins)
), __rsql_blocks AS MATERIALIZED (
    FROM _rsql_blocks(source, target, '__rsql_cells', NULL::VARCHAR[])
), __rsql_verdicts AS MATERIALIZED (
    FROM _rsql_verdicts('__rsql_blocks', preserve)
), __rsql_weighed AS MATERIALIZED (                                              -- equations 15 to 17
    SELECT position, slot, attribute,
           h + CASE heuristic::VARCHAR WHEN '1' THEN relevance WHEN '2' THEN gain_ratio ELSE cost_gain END AS score
    FROM _rsql_measures('__rsql_cells', '__rsql_blocks', h_attributes, h_size, attribute_costs, cost_measure, cost_weight)
), __rsql_pruning(untried, kept) AS (
    SELECT list(slot ORDER BY place ASC), []::BIGINT[] FROM _rsql_ranked('__rsql_weighed')
    UNION ALL
    SELECT untried[:-2], CASE WHEN bool_or(is_confused) THEN kept || untried[-1:] ELSE kept END
    FROM (
        SELECT untried, kept, min(verdict) < max(verdict) AS is_confused
        FROM __rsql_pruning, __rsql_verdicts
        WHERE len(untried) > 0
        GROUP BY untried, kept, list_select(keys, untried[:-2] || kept)
    )
    GROUP BY untried, kept
)
SELECT attribute
FROM __rsql_weighed, __rsql_pruning
WHERE len(untried) = 0 AND list_contains(kept, slot)
ORDER BY slot ASC;
