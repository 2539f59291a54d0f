-- Reading a model table ---------------------------------------------------------------------------

CREATE OR REPLACE TEMP MACRO _rsql_family(kind) AS CASE
    WHEN kind IN ('integer', 'float', 'boolean') THEN 'number'
    WHEN kind IN ('date', 'timestamp', 'timestamptz') THEN 'moment'
    ELSE kind
END;

-- The key of a value that a model table stores: see _rsql_key.
CREATE OR REPLACE TEMP MACRO _rsql_stored_key(kind, value, low, high) AS CASE
    WHEN low = high THEN 'special ' || low
    WHEN value IS NULL THEN low::VARCHAR
    WHEN kind = 'text' OR (kind <> 'float' AND abs(TRY_CAST(value AS HUGEINT)) > 9007199254740992) THEN value
    ELSE TRY_CAST(value AS DOUBLE)::VARCHAR
END;

-- A model's rows, checked. For a column that came from a text file, `padding` is trimmed from its cells, each
-- text in `spelt` becomes that in `meant`, and the numbers in `gaps` are missing.
CREATE OR REPLACE TEMP MACRO _rsql_parts(model) AS TABLE
WITH __rsql_given AS MATERIALIZED (
    SELECT TRY_CAST(version AS INTEGER) AS version, TRY_CAST(position AS BIGINT) AS position,
           COLUMNS('^(role|attribute|value|second_attribute|second_value|class|kind|details)$')::VARCHAR COLLATE C,
           TRY_CAST(COLUMNS('^(low|high|second_low|second_high|contribution|n_rows)$') AS DOUBLE),
           TRY_CAST(COLUMNS('^(edges|second_edges|weights)$') AS DOUBLE[]), more
    FROM (
        FROM _rsql_model_columns()
        UNION ALL BY NAME
        FROM query_table(model) WHERE (SELECT bool_or(attribute = 'role') FROM _rsql_schema(model))
    )
), __rsql_spellings AS (
    SELECT *, coalesce(details::JSON ->> '$.spelling.padding', '') COLLATE C AS padding,
           coalesce((details::JSON -> '$.spelling.missing')::VARCHAR[], []) AS missing,
           coalesce((details::JSON -> '$.spelling.others')::MAP(VARCHAR, VARCHAR), MAP {}) AS others,
           (details::JSON ->> 'width')::INTEGER AS width, details::JSON -> 'recipe' AS recipe,
           (details::JSON ->> 'slope')::DOUBLE AS slope,
           coalesce((details::JSON -> 'snapped')::DOUBLE[], []) AS snapped,
           kind = 'float' AND (details::JSON ->> '$.type.name') IS NOT DISTINCT FROM 'Duration' AS is_in_seconds
    FROM __rsql_given
), __rsql_damage AS (
    SELECT CASE
        WHEN max(version) FILTER (role = 'model') NOT IN (1, 2, 3) THEN format(
            '''{}'' has model format version {}, and these macros read versions 1 to 3. Upgrade rsql.', model, max(version))
        WHEN count(version) FILTER (role = 'model') <> 1
          OR (count(*) FILTER (role = 'class') < 2 AND count(*) FILTER (role = 'measure') <> 1)
          OR count(*) FILTER (role = 'cell' AND contribution IS NULL) > 0 THEN format(
            '''{}'' is not an rsql model. Give a table made by rsql_fit.', model)
        WHEN bool_or((details::JSON -> 'summary') IS NOT NULL) THEN format(
            '''{}'' sums up related tables, and the macros score one table. Get its query from `rsql sql --related`.', model)
    END AS problem
    FROM __rsql_given
)
SELECT * EXCLUDE (missing, others),
       map_keys(others) || missing AS spelt, list_resize(map_values(others), len(spelt)) AS meant,
       list_filter(list_transform(missing, lambda gap: CASE _rsql_family(kind)
           WHEN 'number' THEN TRY_CAST(gap AS DOUBLE) WHEN 'moment' THEN epoch_us(TRY_CAST(gap AS TIMESTAMP))
       END), lambda gap: isfinite(gap)) AS gaps,
       kind IN ('integer', 'float') AND (padding <> '' OR len(gaps) < len(missing)) AS may_be_text,
       list_bool_or(list_transform(map_keys(others), lambda spelt: TRY_CAST(spelt AS DOUBLE) IS NOT NULL)) IS TRUE AS may_be_number
FROM __rsql_spellings
UNION ALL BY NAME
SELECT error(problem)::VARCHAR AS role FROM __rsql_damage WHERE problem IS NOT NULL;

-- The same, with the `slot` of each needed column in the source. `roles` says which are needed. The slots of fields
-- follow those of the source, and then come those of the other readings.
CREATE OR REPLACE TEMP MACRO _rsql_model(source, model, roles) AS TABLE
WITH __rsql_matched AS MATERIALIZED (
    SELECT given.*, found.kind AS found_kind, found.type_name,
           CASE WHEN recipe IS NULL THEN found.position ELSE (SELECT count(*) FROM _rsql_schema(source)) + row_number() OVER (
               PARTITION BY recipe IS NULL ORDER BY (recipe ->> 'kind') <> 'field' ASC, given.attribute ASC) END AS slot
    FROM _rsql_parts(model) AS given LEFT JOIN _rsql_schema(source) AS found
        ON _rsql_folded(given.attribute) = found.folded AND recipe IS NULL AND list_contains(roles || ['source'], role)
), __rsql_problem AS (
    SELECT coalesce(
        any_value(format('The model needs the column ''{}'', which the data lacks. Add or rename it.', attribute))
            FILTER (list_contains(roles || ['source'], role) AND slot IS NULL),
        any_value(format('The column ''{}'' held {} in training, but here it holds {}. Cast it to the type that it had.',
                         attribute, kind, found_kind))
            FILTER (_rsql_family(CASE WHEN is_in_seconds THEN 'duration' ELSE kind END) <> _rsql_family(found_kind)
                    AND type_name NOT IN ('NULL', '"NULL"')
                    AND NOT (found_kind = 'text' AND may_be_text) AND NOT (_rsql_family(found_kind) = 'number' AND may_be_number)
                    AND NOT (found_kind = 'time' AND kind = 'text')),
        any_value(format('The column ''{}'' is nested in another way than in training. Cast it to the type that it had.', attribute))
            FILTER (found_kind = 'unusable' AND ends_with(type_name, ']') <> ((details::JSON ->> '$.type.name') = 'List'))
    ) AS problem
    FROM __rsql_matched
)
FROM __rsql_matched
UNION ALL BY NAME
SELECT error(problem)::VARCHAR AS role FROM __rsql_problem WHERE problem IS NOT NULL;

CREATE OR REPLACE TEMP MACRO _rsql_respelt(cell, how) AS CASE
    WHEN list_contains(how['spelt'], trim(cell, how['padding']))
    THEN how['meant'][list_position(how['spelt'], trim(cell, how['padding']))]
    ELSE trim(cell, how['padding'])
END;

CREATE OR REPLACE TEMP MACRO _rsql_unless_gap(x, how) AS CASE WHEN NOT list_contains(how['gaps'], x)
    THEN coalesce(list_filter(how['snapped'], lambda __rsql_mark: abs(x - __rsql_mark) <= _rsql_single(__rsql_mark))[1], x)
END;

CREATE OR REPLACE TEMP MACRO _rsql_cleaned_number(number, text, how) AS CASE
    WHEN how IS NULL THEN number
    WHEN how['is_text'] THEN NULL
    WHEN how['found'] = 'text' THEN _rsql_unless_gap(_rsql_present(_rsql_respelt(text, how)::DOUBLE), how)
    ELSE _rsql_unless_gap(number, how)
END;

CREATE OR REPLACE TEMP MACRO _rsql_cleaned_text(number, text, how) AS CASE
    WHEN how['is_text'] THEN _rsql_respelt(coalesce(text, _rsql_label(how['found'], number, NULL)), how)
    WHEN how['found'] = 'text' THEN NULL
    ELSE text
END COLLATE C;

-- _rsql_with_fields, with its cells cleaned as those of the training file were.
CREATE OR REPLACE TEMP MACRO _rsql_as_trained(source, parts) AS TABLE
WITH __rsql_cleaning AS (
    SELECT list({'padding': padding, 'spelt': spelt, 'meant': meant, 'gaps': gaps, 'is_text': kind = 'text',
                 'snapped': snapped, 'found': found_kind} ORDER BY slot ASC) AS __rsql_hows,
           list(slot ORDER BY slot ASC) AS __rsql_slots
    FROM query_table(parts)
    WHERE slot IS NOT NULL AND (padding <> '' OR len(spelt) + len(snapped) > 0 OR (kind = 'text' AND found_kind = 'time'))
)
SELECT * EXCLUDE (__rsql_hows, __rsql_slots, __rsql_numbers, __rsql_texts),
       CASE WHEN __rsql_slots IS NULL THEN __rsql_numbers ELSE list_transform(__rsql_numbers, lambda __rsql_x, __rsql_i:
           _rsql_cleaned_number(__rsql_x, __rsql_texts[__rsql_i], __rsql_hows[list_position(__rsql_slots, __rsql_i)])
       ) END AS __rsql_numbers,
       CASE WHEN __rsql_slots IS NULL THEN __rsql_texts ELSE list_transform(__rsql_texts, lambda __rsql_x, __rsql_i:
           _rsql_cleaned_text(__rsql_numbers[__rsql_i], __rsql_x, __rsql_hows[list_position(__rsql_slots, __rsql_i)])
       ) END AS __rsql_texts
FROM _rsql_with_fields(source, parts), __rsql_cleaning;

-- The same, with a number for each of the other readings.
CREATE OR REPLACE TEMP MACRO _rsql_cleaned(source, parts) AS TABLE
SELECT * EXCLUDE (__rsql_numbers, __rsql_readings, __rsql_parted, __rsql_split),
       __rsql_numbers || coalesce(list_transform(__rsql_readings, lambda __rsql_how: _rsql_reading(
           __rsql_how, __rsql_numbers[__rsql_how['first']], __rsql_numbers[__rsql_how['second']],
           __rsql_texts[__rsql_how['first']], __rsql_split[__rsql_how['first']])), []) AS __rsql_numbers
FROM (
    SELECT *, CASE WHEN __rsql_parted IS NOT NULL THEN list_transform(__rsql_texts, lambda __rsql_x, __rsql_i:
        _rsql_parts_of(__rsql_parted[__rsql_i], __rsql_x)) END AS __rsql_split
    FROM _rsql_as_trained(source, parts)
);

-- The rows of _rsql_cleaned as a model sees them, each with its `weight`. That of the training table counts, if it is there.
-- `__rsql_by` has a row's id, and its cell in any column `by`.
CREATE OR REPLACE TEMP MACRO _rsql_weighted(source, parts, "by") AS TABLE
SELECT struct_pack(*COLUMNS(lambda __rsql_name: _rsql_folded(__rsql_name) IN ('__rsql_id', _rsql_folded(coalesce("by", '__rsql_id'))))) AS __rsql_by,
       __rsql_numbers, __rsql_texts, __rsql_id, CASE
    WHEN __rsql_weight IS NULL THEN 1
    WHEN __rsql_numbers[__rsql_weight] >= 0 AND __rsql_numbers[__rsql_weight] % 1 = 0 THEN __rsql_numbers[__rsql_weight]
    ELSE error('The weights must be whole numbers from 0 up. Mend them, or drop their column.')
END AS weight
FROM _rsql_cleaned(source, parts), (
    SELECT any_value(found.position) AS __rsql_weight
    FROM _rsql_schema(source) AS found JOIN query_table(parts) ON role = 'model' AND found.folded = _rsql_folded(details::JSON ->> 'weight')
);

-- What a model says of its target. Version 1 does not name the link.
CREATE OR REPLACE TEMP MACRO _rsql_target(parts) AS TABLE
SELECT slot, kind, is_in_seconds, (details::JSON ->> 'floor')::DOUBLE AS lowest,
       (SELECT any_value(own.slot) FROM query_table(parts) AS own
        WHERE own.role = 'source' AND own.attribute = (model.details::JSON ->> 'exposure')) AS exposure_slot,
       details::JSON ->> 'classifier' AS classifier, (details::JSON -> 'error_costs')::DOUBLE[][] AS costs,
       CASE WHEN classifier = 'bayes' THEN 'softmax' ELSE details::JSON ->> 'link' END AS link
FROM query_table(parts) AS model WHERE role = 'model';

-- Its classes, numbered as in the matrix of costs.
CREATE OR REPLACE TEMP MACRO _rsql_classes(parts) AS TABLE
SELECT class, _rsql_stored_key(of_target.kind, value, NULL::DOUBLE, NULL::DOUBLE) AS key,
       coalesce(weights[1], n_rows) / sum(n_rows) OVER () AS share,
       row_number() OVER (ORDER BY CASE WHEN of_target.kind <> 'text' THEN value::DOUBLE END ASC NULLS LAST, value ASC NULLS LAST) AS number,
       row_number() OVER (ORDER BY coalesce(weights[1], n_rows) DESC, class ASC) = 1 AS is_majority
FROM query_table(parts), _rsql_target(parts) AS of_target WHERE role = 'class';

-- Each attribute of each term and cell. In version 1 a term's edges are its attributes'.
CREATE OR REPLACE TEMP MACRO _rsql_members(parts) AS TABLE
SELECT id, role, class, contribution, slope, place, member.attribute, member.low, member.high, found.slot,
       CASE WHEN found.version = 1 THEN found.edges ELSE member.edges END AS edges,
       CASE WHEN found.version = 1 THEN found.edges ELSE _rsql_starts(member.edges, found.width) END AS starts,
       _rsql_twins(member.edges, found.width) AS twins,
       CASE WHEN member.edges IS NOT NULL THEN found.specials END AS specials,
       _rsql_stored_key(found.kind, member.value, member.low, member.high) AS key
FROM (
    SELECT id, role, class, contribution, slope, unnest(members) AS member, generate_subscripts(members, 1) AS place
    FROM (
        SELECT row_number() OVER () AS id, role, class, contribution, slope, [
            {'attribute': attribute, 'value': value, 'low': low, 'high': high, 'edges': edges},
            {'attribute': second_attribute, 'value': second_value, 'low': second_low, 'high': second_high, 'edges': second_edges}
        ] || coalesce(more, []) AS members
        FROM query_table(parts) WHERE role IN ('term', 'cell')
    )
)
JOIN (
    SELECT version, attribute, kind, slot, edges, width, TRY_CAST(details::JSON -> 'special_values' AS DOUBLE[]) AS specials
    FROM query_table(parts) WHERE role = 'attribute'
) AS found ON found.attribute = member.attribute;
