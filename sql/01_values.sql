-- rsql's macros for DuckDB. Those that start with _rsql_ are private, and may change.
-- Every step's name starts with __rsql_, because a step would hide a user's table of its name.
-- Text is compared with COLLATE C, and every sort names its order, so that no setting changes an answer.

-- Values ------------------------------------------------------------------------------------------
-- Any cell becomes a number, a text, or neither if it is missing. The column's type picks the overload.

CREATE OR REPLACE TEMP MACRO _rsql_kind(type_name) AS CASE
    WHEN regexp_matches(type_name, '\]$|^(STRUCT|MAP|UNION|BLOB|BIT|GEOMETRY|VARIANT)') THEN 'unusable'
    WHEN regexp_matches(type_name, '^(U?(TINYINT|SMALLINT|INTEGER)|BIGINT)$') THEN 'integer'
    WHEN regexp_matches(type_name, '^(FLOAT|DOUBLE|DECIMAL|UBIGINT|U?HUGEINT|BIGNUM)') THEN 'float'
    WHEN type_name IN ('BOOLEAN', 'DATE') THEN lower(type_name)
    WHEN type_name = 'INTERVAL' THEN 'duration'
    WHEN type_name IN ('TIME', 'TIME_NS', 'TIME WITH TIME ZONE') THEN 'time'
    WHEN type_name IN ('TIMESTAMP WITH TIME ZONE', 'TIMESTAMPTZ_NS') THEN 'timestamptz'
    WHEN starts_with(type_name, 'TIMESTAMP') THEN 'timestamp'
    ELSE 'text'
END;

-- Not isnan(): DuckDB folds that away when Parquet statistics leave NaN out.
CREATE OR REPLACE TEMP MACRO _rsql_present(x) AS CASE WHEN isfinite(x) OR isinf(x) THEN x + 0e0 END;

-- Times count in UTC microseconds.
CREATE OR REPLACE TEMP MACRO _rsql_number
    (cell DOUBLE) AS _rsql_present(cell),
    (cell BIGINT) AS cell::DOUBLE,
    (cell BOOLEAN) AS cell::DOUBLE,
    (cell DATE) AS epoch_us(cell)::DOUBLE,
    (cell TIMESTAMP) AS epoch_us(cell)::DOUBLE,
    (cell TIMESTAMP_NS) AS epoch_us(cell)::DOUBLE,
    (cell TIMESTAMPTZ) AS epoch_us(cell)::DOUBLE,
    (cell TIMESTAMPTZ_NS) AS (epoch_ns(cell) // 1000)::DOUBLE,
    (cell TIME) AS epoch_us(cell)::DOUBLE,
    (cell TIMETZ) AS epoch_us(cell::TIME)::DOUBLE,
    (cell TIME_NS) AS epoch_us(cell)::DOUBLE,
    (cell INTERVAL) AS epoch_us(cell)::DOUBLE,
    (cell) AS NULL::DOUBLE;

-- A whole number that a double would round keeps its digits here.
CREATE OR REPLACE TEMP MACRO _rsql_text
    (cell BIGINT) AS CASE WHEN cell NOT BETWEEN -9007199254740992 AND 9007199254740992 THEN cell::VARCHAR END,
    (cell DOUBLE) AS NULL::VARCHAR,
    (cell VARCHAR) AS cell COLLATE C,
    (cell) AS CASE WHEN _rsql_kind(typeof(cell)) = 'text' THEN cell::VARCHAR COLLATE C END;

-- A value as a model table stores it.
CREATE OR REPLACE TEMP MACRO _rsql_stored(kind, number, text) AS
    coalesce(text, CASE WHEN kind = 'float' THEN number::VARCHAR ELSE TRY_CAST(number AS BIGINT)::VARCHAR END);

-- A value or an edge as people read it. 1 and 1.0 get the same label.
CREATE OR REPLACE TEMP MACRO _rsql_label(kind, number, text) AS CASE
    WHEN kind IN ('text', 'integer') AND text IS NOT NULL THEN text
    WHEN kind = 'boolean' THEN (number = 1)::VARCHAR
    WHEN isinf(number) OR kind IN ('integer', 'float') THEN regexp_replace(number::VARCHAR, '\.0$', '')
    WHEN kind = 'time' THEN make_timestamp(number::BIGINT)::TIME::VARCHAR
    WHEN kind = 'duration' THEN to_microseconds(number::BIGINT)::VARCHAR
    WHEN kind = 'date' AND number % 86400e6 = 0 THEN make_timestamp(number::BIGINT)::DATE::VARCHAR
    ELSE replace(strftime(make_timestamp(number::BIGINT), '%Y-%m-%d %H:%M:%S.%f'), '.000000', '')
        || CASE WHEN kind = 'timestamptz' THEN '+00:00' ELSE '' END
END;

-- The lower end of a number's bin. A value on an edge belongs to the upper bin.
CREATE OR REPLACE TEMP MACRO _rsql_low(cuts, x) AS CASE WHEN x IS NOT NULL AND cuts IS NOT NULL
    THEN coalesce(list_filter(cuts, lambda cut: cut <= x)[-1], '-inf'::DOUBLE)
END;

-- What tells one value of an attribute from another.
CREATE OR REPLACE TEMP MACRO _rsql_key(cuts, number, text) AS CASE
    WHEN cuts IS NULL THEN coalesce(text, number::VARCHAR) ELSE _rsql_low(cuts, number)::VARCHAR
END;

-- A model that knows a float's `width` in training reads either width. A value that 32 bits cannot tell from a symbol counts as it.
-- Whole numbers, halves, quarters and so on are taken to be the same in both widths.
CREATE OR REPLACE TEMP MACRO _rsql_single(x) AS abs(x) * pow(2, -23);
CREATE OR REPLACE TEMP MACRO _rsql_is_rounded(x) AS abs(x) > 1e-30 AND x * 256 <> floor(x * 256);

-- After training on 32 bits, a bin starts halfway to the first such value in it, from the last one under it.
CREATE OR REPLACE TEMP MACRO _rsql_halfway(single, cut) AS
    (single::DOUBLE + nextafter(single, CASE WHEN single::DOUBLE < cut THEN 'inf' ELSE '-inf' END::FLOAT)::DOUBLE) / 2;
CREATE OR REPLACE TEMP MACRO _rsql_starts(cuts, width) AS list_transform(cuts, lambda cut:
    CASE WHEN width = 32 AND _rsql_is_rounded(cut) THEN _rsql_halfway(TRY_CAST(cut AS FLOAT), cut) ELSE cut END);

-- After training on 64, an edge's form in 32 bits counts as that edge, even where it falls short.
CREATE OR REPLACE TEMP MACRO _rsql_twin(cut, width) AS
    CASE WHEN width = 64 AND _rsql_is_rounded(cut) AND TRY_CAST(cut AS FLOAT)::DOUBLE < cut THEN TRY_CAST(cut AS FLOAT)::DOUBLE END;
CREATE OR REPLACE TEMP MACRO _rsql_twins(cuts, width) AS list_transform(cuts, lambda cut: _rsql_twin(cut, width));

-- _rsql_key, by those `starts` and `twins` of the edges.
CREATE OR REPLACE TEMP MACRO _rsql_applied_key(cuts, starts, twins, number, text) AS CASE
    WHEN cuts IS NULL THEN coalesce(text, number::VARCHAR)
    WHEN number IS NOT NULL THEN coalesce(
        cuts[coalesce(list_position(twins, number), len(list_filter(starts, lambda cut: cut <= number)))], '-inf'::DOUBLE)::VARCHAR
END;

-- DuckDB ignores the case of these letters in a name, and of no others.
CREATE OR REPLACE TEMP MACRO _rsql_folded(name) AS
    translate(name::VARCHAR COLLATE C, 'ABCDEFGHIJKLMNOPQRSTUVWXYZ', 'abcdefghijklmnopqrstuvwxyz') COLLATE C;

-- A table's columns, even if it has no rows.
CREATE OR REPLACE TEMP MACRO _rsql_schema(source) AS TABLE
WITH __rsql_listed AS (
    SELECT list_value(UNPACK(alias(COLUMNS(__rsql_none.*)) COLLATE C)) AS names,
           list_value(UNPACK(typeof(COLUMNS(__rsql_none.*)) COLLATE C)) AS types
    FROM (SELECT 1 AS __rsql_one) LEFT JOIN (FROM query_table(source) LIMIT 0) AS __rsql_none ON true
)
SELECT *, _rsql_folded(attribute) AS folded, _rsql_kind(type_name) AS kind
FROM (
    SELECT generate_subscripts(names, 1) AS position, unnest(names) AS attribute, unnest(types) AS type_name
    FROM __rsql_listed
);

-- The source's rows, with their cells as two lists, and the target's cell apart. COLUMNS finds the
-- target once, where a test of alias() would run for each row. It must find something, so it takes
-- one of the lists too, which is neither a number nor a text.
CREATE OR REPLACE TEMP MACRO _rsql_listed(source, target) AS TABLE
SELECT *,
       coalesce(UNPACK(_rsql_number(COLUMNS(lambda __rsql_name: _rsql_folded(__rsql_name) IN (_rsql_folded(target), '__rsql_texts'))))) AS __rsql_class_number,
       coalesce(UNPACK(_rsql_text(COLUMNS(lambda __rsql_name: _rsql_folded(__rsql_name) IN (_rsql_folded(target), '__rsql_texts'))))) AS __rsql_class_text
FROM (
    SELECT *,
           list_value(UNPACK(_rsql_number(COLUMNS(*)))) AS __rsql_numbers,
           list_value(UNPACK(_rsql_text(COLUMNS(*)))) AS __rsql_texts
    FROM query_table(source)
);

-- Options -----------------------------------------------------------------------------------------

CREATE OR REPLACE TEMP MACRO _rsql_n_bins(bins) AS least(TRY_CAST(bins AS INTEGER), 1000) * (bins IS NOT NULL OR NULL)::INTEGER;

-- One name, a list of them, or NULL.
CREATE OR REPLACE TEMP MACRO _rsql_names(given) AS CASE
    WHEN typeof(given) = 'VARCHAR' THEN [given::VARCHAR] ELSE TRY_CAST(given AS VARCHAR[])
END;

CREATE OR REPLACE TEMP MACRO _rsql_place_of(names, name) AS
    list_position(list_transform(names, lambda __rsql_each: _rsql_folded(__rsql_each)), _rsql_folded(name));

CREATE OR REPLACE TEMP MACRO _rsql_among(names, name) AS CASE WHEN names IS NOT NULL THEN _rsql_place_of(names, name) IS NOT NULL END;

-- Each check gives a message if it fails, and NULL otherwise.
CREATE OR REPLACE TEMP MACRO _rsql_one_of(option, given, allowed) AS
    CASE WHEN NOT coalesce(list_contains(allowed, given::VARCHAR), false) THEN format(
        '{} := {} is not an option. Use one of: {}.',
        option, coalesce(given::VARCHAR, 'NULL'), array_to_string(allowed, ', '))
    END;

CREATE OR REPLACE TEMP MACRO _rsql_whole_between(option, given, lowest, highest) AS
    CASE WHEN given IS NOT NULL AND NOT coalesce(
        TRY_CAST(given AS DOUBLE) BETWEEN lowest AND highest AND TRY_CAST(given AS DOUBLE) % 1 = 0, false)
    THEN format('{} must be a whole number from {} to {}, not {}.', option, lowest, highest, given::VARCHAR)
    END;

CREATE OR REPLACE TEMP MACRO _rsql_scoring_checks(missing, rank_by) AS [
    _rsql_one_of('missing', missing, ['value', 'ignore']),
    _rsql_one_of('rank_by', rank_by, ['significance', 'adjusted'])
];

-- What every macro passes on. `named` are further columns that must be attributes. Only a macro with a
-- `task` takes a numeric target.
CREATE OR REPLACE TEMP MACRO _rsql_options(
    include, exclude, categorical, numeric, bins, binning, checks := [], named := [], task := NULL
) AS {
    'included': _rsql_names(include),
    'excluded': coalesce(_rsql_names(exclude), []),
    'symbolic': coalesce(_rsql_names(categorical), []),
    'binned': coalesce(_rsql_names(numeric), []),
    'wanted': coalesce(_rsql_names(named), []),
    'n_bins': _rsql_n_bins(bins),
    'method': binning::VARCHAR,
    'job': task::VARCHAR,
    'problems': checks::VARCHAR[] || [
        _rsql_whole_between('bins', bins, 2, 1000),
        _rsql_one_of('binning', binning, ['auto', 'width', 'quantile'])
    ]
};
