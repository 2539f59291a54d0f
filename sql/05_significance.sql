-- Significance (Ahmad and Dey, section 3) ---------------------------------------------------------
-- For one attribute there are n rows: in_class of a class, with_value with a value, and count with both.

CREATE OR REPLACE TEMP MACRO _rsql_margins(cells, missing) AS TABLE
WITH __rsql_summed AS (
    SELECT *,
           sum(count) OVER (PARTITION BY position, code) AS with_value,
           sum(count) OVER (PARTITION BY position, class) AS in_class,
           sum(count) OVER (PARTITION BY position) AS n
    FROM query_table(cells)
    WHERE count IS NOT NULL AND (missing = 'value' OR value IS NOT NULL)
), __rsql_compared AS (
    -- A class is in a value's support set when P(t|v) > P(t|¬v), that is when `excess` is above 0.
    SELECT *, greatest(count * n - with_value * in_class, 0)::DOUBLE AS excess FROM __rsql_summed
)
SELECT *,
       CASE WHEN excess > 0 THEN excess / (with_value * (n - with_value)) ELSE 0 END AS power,
       CASE WHEN excess > 0 THEN excess / (in_class * (n - in_class)) ELSE 0 END AS separation,
       count / with_value AS probability,
       1 + sum(power) OVER (PARTITION BY position, code) AS discriminating_power  -- θ(v)
FROM __rsql_compared;

-- ln k! - (k ln k - k). Differences of lgamma would lose six digits at a billion rows.
CREATE OR REPLACE TEMP MACRO _rsql_stirling(k) AS CASE
    WHEN k < 64 THEN lgamma(k + 1) - k * ln(greatest(k, 1)) + k
    ELSE ln(2 * pi() * k) / 2 + (1 / 12 - (1 / 360 - 1 / 1260 / k / k) / k / k) / k
END;

CREATE OR REPLACE TEMP MACRO _rsql_cell_term(observed, expected) AS
    _rsql_stirling(observed) + CASE WHEN observed > 0 THEN observed * ln(observed / expected) ELSE 0 END;

-- Ours: the mean of each association over all shuffles of the classes. A cell's mean deviation is
-- 2m(n - c - t + m)/n · P(M = m), with m = floor(t·c/n) + 1 and M hypergeometric.
CREATE OR REPLACE TEMP MACRO _rsql_chance(margins) AS TABLE
WITH __rsql_sizes AS (
    SELECT position, n::DOUBLE AS whole, with_value::DOUBLE AS t, in_class::DOUBLE AS c,
           (with_value * in_class // n + 1)::DOUBLE AS m, values_alike * classes_alike AS alike
    FROM (SELECT position, n, with_value, count(DISTINCT code) AS values_alike FROM query_table(margins) GROUP BY ALL)
    JOIN (SELECT position, in_class, count(DISTINCT class) AS classes_alike FROM query_table(margins) GROUP BY ALL)
        USING (position)
    WHERE with_value < n AND in_class < n
), __rsql_deviations AS (
    SELECT *, alike * m * (whole - c - t + m) * exp(
        _rsql_stirling(t) + _rsql_stirling(whole - t) + _rsql_stirling(c) + _rsql_stirling(whole - c)
        - _rsql_stirling(whole)
        - _rsql_cell_term(m, t * c / whole)
        - _rsql_cell_term(t - m, t * (whole - c) / whole)
        - _rsql_cell_term(c - m, (whole - t) * c / whole)
        - _rsql_cell_term(whole - t - c + m, (whole - t) * (whole - c) / whole)
    ) AS share
    FROM __rsql_sizes
)
SELECT position, sum(share / (t * (whole - t))) AS chance_power, sum(share / (c * (whole - c))) AS chance_separation
FROM __rsql_deviations
GROUP BY position;

-- Adds `place`, from the highest `score` down. Scores within 1e-12 tie, and the earlier column wins.
CREATE OR REPLACE TEMP MACRO _rsql_ranked(scored) AS TABLE
WITH __rsql_gaps AS (
    SELECT *, coalesce(lag(score) OVER (ORDER BY score DESC, position ASC) - score > 1e-12, false) AS is_lower
    FROM query_table(scored)
), __rsql_levels AS (
    SELECT *, sum(is_lower::INTEGER) OVER (ORDER BY score DESC, position ASC) AS level FROM __rsql_gaps
)
SELECT * EXCLUDE (is_lower, level), row_number() OVER (ORDER BY level ASC, position ASC) AS place FROM __rsql_levels;

-- AE is the mean of θ(v) less 1, CE the mean of Λ(t) less 1, and σ = (AE + CE) / 2.
CREATE OR REPLACE TEMP MACRO _rsql_scores(cells, margins, rank_by) AS TABLE
WITH __rsql_means AS (
    SELECT position,
           sum(power) / count(DISTINCT code) AS to_class,
           sum(separation) / count(DISTINCT class) AS to_attribute,
           (any_value(chance_power) / count(DISTINCT code) + any_value(chance_separation) / count(DISTINCT class)) / 2 AS by_chance
    FROM query_table(margins) LEFT JOIN _rsql_chance(margins) USING (position)
    GROUP BY position
), __rsql_scored AS (
    SELECT position, attribute,
           coalesce(to_class, 0) AS attribute_to_class,
           coalesce(to_attribute, 0) AS class_to_attribute,
           (attribute_to_class + class_to_attribute) / 2 AS significance,
           CASE WHEN 1 - by_chance >= 1e-9 THEN (significance - by_chance) / (1 - by_chance) ELSE 0 END AS adjusted,
           CASE WHEN rank_by = 'adjusted' THEN adjusted ELSE significance END AS score
    FROM (SELECT DISTINCT position, attribute FROM query_table(cells) WHERE count IS NOT NULL)
    LEFT JOIN __rsql_means USING (position)
)
-- The paper's rule: above 0.6 of the best score, or 0.8 of it when that is 0.8 or more.
SELECT *, place = 1 OR CASE WHEN rank_by = 'adjusted' THEN adjusted ELSE least(attribute_to_class, class_to_attribute) END
    > max(score) OVER () * CASE WHEN max(score) OVER () >= 0.8 - 1e-12 THEN 0.8e0 ELSE 0.6e0 END + 1e-12 AS selected
FROM _rsql_ranked('__rsql_scored');

-- How strongly each attribute goes with the class, best first.
CREATE OR REPLACE TEMP MACRO rsql_significance(
    source, target, missing := 'value', rank_by := 'significance',
    include := NULL, exclude := [], categorical := [], numeric := [], bins := 10, binning := 'auto'
) AS TABLE
WITH __rsql_asked AS MATERIALIZED (
    SELECT unnest(options) FROM (SELECT _rsql_options(
        include, exclude, categorical, numeric, bins, binning, _rsql_scoring_checks(missing, rank_by)) AS options)
), __rsql_cells AS MATERIALIZED (
    FROM _rsql_cells(source, target, '__rsql_asked', bins)
), __rsql_margins AS MATERIALIZED (
    FROM _rsql_margins('__rsql_cells', missing)
)
SELECT attribute, significance, attribute_to_class, class_to_attribute, adjusted, selected
FROM _rsql_scores('__rsql_cells', '__rsql_margins', rank_by)
ORDER BY place ASC;

-- Each value, with each class that it makes likelier.
CREATE OR REPLACE TEMP MACRO rsql_support_sets(
    source, target, missing := 'value',
    include := NULL, exclude := [], categorical := [], numeric := [], bins := 10, binning := 'auto'
) AS TABLE
WITH __rsql_asked AS MATERIALIZED (
    SELECT unnest(options) FROM (SELECT _rsql_options(
        include, exclude, categorical, numeric, bins, binning, _rsql_scoring_checks(missing, 'significance')) AS options)
), __rsql_cells AS MATERIALIZED (
    FROM _rsql_cells(source, target, '__rsql_asked', bins)
)
SELECT attribute, value, low, high, class, probability, discriminating_power
FROM _rsql_margins('__rsql_cells', missing)
WHERE excess > 0
ORDER BY position ASC, code ASC, class_number ASC NULLS LAST, class_text ASC NULLS LAST;
