-- Bin edges ---------------------------------------------------------------------------------------

-- low + j(high - low)/bins, rounded to 14 digits so that 0.6 is not 0.6000000000000001.
-- `ranges` has position, lowest and highest.
CREATE OR REPLACE TEMP MACRO _rsql_width_edges(ranges, n_bins) AS TABLE
WITH __rsql_even AS (
    SELECT position, highest - lowest AS span,
           CASE WHEN isfinite((highest - lowest) * n_bins) THEN lowest + j * (highest - lowest) / n_bins
                ELSE lowest / n_bins * (n_bins - j) + highest / n_bins * j END AS edge,
           13 - floor(log10(coalesce(nullif(greatest(abs(lowest), abs(highest)), 0), 1))) AS digits
    FROM query_table(ranges), (SELECT unnest(range(1, n_bins)) AS j)
    WHERE lowest IS NOT NULL
)
SELECT position, list_sort(list(DISTINCT CASE
    WHEN digits > 308 THEN edge
    WHEN span / n_bins >= 100 / pow(10, digits) THEN floor(edge * pow(10, digits) + 0.5e0) / pow(10, digits)
    ELSE edge
END), 'ASC') AS edges
FROM __rsql_even
GROUP BY position;

-- A value that holds 1/bins of the rows gets a bin of its own. With h such values, the other m rows
-- are cut into k = max(2, bins - h) equal shares. `tallies` has position, number and n.
CREATE OR REPLACE TEMP MACRO _rsql_quantile_edges(tallies, n_bins) AS TABLE
WITH __rsql_weighed AS (
    SELECT position, number, sum(n) AS held,
           sum(n) * n_bins >= sum(sum(n)) OVER (PARTITION BY position) AS is_heavy
    FROM query_table(tallies)
    WHERE isfinite(number)
    GROUP BY position, number
), __rsql_placed AS (
    SELECT *,
           lag(is_heavy) OVER ascending AS follows_heavy,
           sum(CASE WHEN is_heavy THEN 0 ELSE held END) OVER ascending AS reached,
           sum(CASE WHEN is_heavy THEN 0 ELSE held END) OVER (PARTITION BY position) AS m,
           greatest(2, n_bins - sum(is_heavy::INTEGER) OVER (PARTITION BY position)) AS k
    FROM __rsql_weighed
    WINDOW ascending AS (PARTITION BY position ORDER BY number ASC)
)
SELECT position, list(number ORDER BY number ASC) AS edges
FROM __rsql_placed
-- The last test: some rank floor(j·m/k), for j from 1 to k - 1, falls on this value.
WHERE follows_heavy IS NOT NULL AND (
    is_heavy OR follows_heavy
    OR greatest(1, ((reached - held) * k + m - 1) // m) <= least(k - 1, (reached * k - 1) // m)
)
GROUP BY position;
