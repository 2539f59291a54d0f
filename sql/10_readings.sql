-- Readings ----------------------------------------------------------------------------------------
-- A model's recipes derive attributes from a row's own cells. These are the twins of `encoding/readings.py`.

-- A list or a struct goes on as JSON.
CREATE OR REPLACE TEMP MACRO _rsql_nested(cell) AS
    CASE WHEN regexp_matches(typeof(cell), '\]$|^STRUCT') THEN to_json(cell)::VARCHAR END;

CREATE OR REPLACE TEMP MACRO _rsql_pointer(path) AS
    '/' || array_to_string(list_transform(path, lambda name: replace(replace(name, '~', '~0'), '/', '~1')), '/');

CREATE OR REPLACE TEMP MACRO _rsql_field_number(kind, text, name) AS CASE WHEN text IS NOT NULL AND kind NOT IN ('text', 'unusable')
    THEN _rsql_present(coalesce(CASE kind
        WHEN 'boolean' THEN TRY_CAST(text AS BOOLEAN)::DOUBLE
        WHEN 'timestamptz' THEN epoch_us(TRY_CAST(text AS TIMESTAMPTZ))
        WHEN 'timestamp' THEN epoch_us(TRY_CAST(text AS TIMESTAMP))
        WHEN 'date' THEN epoch_us(TRY_CAST(text AS TIMESTAMP))
        WHEN 'time' THEN epoch_us(TRY_CAST(text AS TIME))
        WHEN 'duration' THEN epoch_us(TRY_CAST(text AS INTERVAL))
        ELSE TRY_CAST(text AS DOUBLE)
    END, error(format('The column ''{}'' held {} in training, but here it does not. Cast it to the type that it had.', name, kind))))
END;

CREATE OR REPLACE TEMP MACRO _rsql_separators() AS '[^0-9A-Za-z\x{C0}-\x{D6}\x{D8}-\x{F6}\x{F8}-\x{5FF}\x{620}-\x{6D3}\x{6D5}-\x{963}'
    || '\x{966}-\x{1FFF}\x{3041}-\x{30FA}\x{30FC}-\x{D7A3}\x{20000}-\x{323AF}]+';

-- A text's words, each between spaces, or a list's items, each between marks.
CREATE OR REPLACE TEMP MACRO _rsql_parts_of(kind, text) AS CASE kind
    WHEN 'has_word' THEN ' ' || lower(translate(regexp_replace(text[:10000], _rsql_separators(), ' ', 'g'), 'İΣς', 'iσσ')) || ' '
    WHEN 'has_item' THEN (chr(31) || array_to_string(text::JSON::VARCHAR[], chr(31)) || chr(31))[:10000]
END;

-- The seconds since 1970 that a zone's clocks show.
CREATE OR REPLACE TEMP MACRO _rsql_clock(x, zone) AS
    CASE WHEN zone IS NULL THEN floor(x / 1e6) ELSE epoch(timezone(zone, to_timestamp(floor(x / 1e6)))) END;

-- `x` and `text` are of its first column, and `y` of any second.
CREATE OR REPLACE TEMP MACRO _rsql_reading(how, x, y, text, parts) AS CASE how['kind']
    WHEN 'has_word' THEN coalesce(contains(parts, ' ' || how['text'] || ' '), false)::DOUBLE
    WHEN 'has_item' THEN coalesce(contains(parts, chr(31) || how['text'] || chr(31)), false)::DOUBLE
    WHEN 'length' THEN CASE WHEN how['is_list'] THEN json_array_length(text) ELSE length(text) END
    WHEN 'code' THEN x
    WHEN 'seconds_between' THEN floor(y / 1e6) - floor(x / 1e6)
    WHEN 'days_between' THEN floor(y / 86400e6) - floor(x / 86400e6)
    ELSE list_transform([make_timestamp(_rsql_clock(x, how['zone'])::BIGINT * 1000000)], lambda __rsql_time: CASE how['kind']
        WHEN 'weekday' THEN isodow(__rsql_time)
        WHEN 'day_of_month' THEN dayofmonth(__rsql_time)
        WHEN 'day_of_year' THEN dayofyear(__rsql_time)
        WHEN 'time_of_day' THEN 60 * hour(__rsql_time) + minute(__rsql_time)
        ELSE error(format('The model reads a column by ''{}'', which is new. Upgrade rsql.', how['kind']))
    END)[1]
END::DOUBLE;

-- One row: the recipes of the fields, and of the other readings, in the order of their slots.
CREATE OR REPLACE TEMP MACRO _rsql_recipes(parts) AS TABLE
WITH __rsql_hows AS (
    SELECT own.slot, {
        'kind': own.recipe ->> 'kind', 'text': own.recipe ->> 'text', 'zone': own.recipe ->> 'zone', 'name': own.attribute,
        'pointer': _rsql_pointer((own.recipe -> 'path')::VARCHAR[]), 'holds': own.kind,
        'first': one.slot, 'second': other.slot, 'is_list': one.kind = 'unusable'
    } AS how
    FROM query_table(parts) AS own
    JOIN query_table(parts) AS one ON one.role IN ('attribute', 'source') AND one.attribute = (own.recipe ->> '$.columns[0]')
    LEFT JOIN query_table(parts) AS other ON other.role IN ('attribute', 'source') AND other.attribute = (own.recipe ->> '$.columns[1]')
)
SELECT list(how ORDER BY slot ASC) FILTER (how['kind'] = 'field') AS __rsql_fields,
       list(how ORDER BY slot ASC) FILTER (how['kind'] <> 'field') AS __rsql_readings,
       map_from_entries(list(DISTINCT (how['first'], how['kind'])) FILTER (starts_with(how['kind'], 'has_'))) AS __rsql_parted
FROM __rsql_hows;

-- The rows of _rsql_listed, with a slot for each field after those of the columns.
CREATE OR REPLACE TEMP MACRO _rsql_with_fields(source, parts) AS TABLE
SELECT * EXCLUDE (__rsql_numbers, __rsql_texts, __rsql_json, __rsql_found, __rsql_fields),
       __rsql_numbers || coalesce(list_transform(__rsql_fields, lambda __rsql_how, __rsql_i:
           _rsql_field_number(__rsql_how['holds'], __rsql_found[__rsql_i], __rsql_how['name'])), []) AS __rsql_numbers,
       CASE WHEN __rsql_fields IS NULL AND __rsql_readings IS NULL THEN __rsql_texts ELSE
           list_transform(__rsql_texts, lambda __rsql_x, __rsql_i: coalesce(__rsql_x, __rsql_json[__rsql_i]))
           || coalesce(list_transform(__rsql_fields, lambda __rsql_how, __rsql_i:
               CASE WHEN __rsql_how['holds'] IN ('text', 'unusable') THEN __rsql_found[__rsql_i] END), [])
       END AS __rsql_texts
FROM (
    SELECT *, list_transform(__rsql_fields, lambda __rsql_how:
        json_extract_string(__rsql_json[__rsql_how['first']], __rsql_how['pointer'])) AS __rsql_found
    FROM (
        SELECT *, row_number() OVER () AS __rsql_id,
               list_value(UNPACK(_rsql_nested(COLUMNS(lambda __rsql_name: NOT starts_with(__rsql_name, '__rsql_'))))) AS __rsql_json
        FROM _rsql_listed(source, '')
    ), _rsql_recipes(parts)
);
