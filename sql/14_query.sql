-- A model as a plain query ------------------------------------------------------------------------
-- These macros write SQL. The query reads each column's value, codes it, looks up each term in a list, and
-- picks the best class. Users' names and values enter it only through the first two macros.

CREATE OR REPLACE TEMP MACRO _rsql_sql_name(name) AS '"' || replace(name, '"', '""') || '"';

CREATE OR REPLACE TEMP MACRO _rsql_sql_text(text) AS
    coalesce('''' || replace(replace(text, '''', ''''''), chr(0), ''' || chr(0) || ''') || '''', 'NULL');

-- Control characters go by their numbers, since a query is pasted and shown.
CREATE OR REPLACE TEMP MACRO _rsql_sql_blanks(blanks) AS array_to_string(
    [_rsql_sql_text(regexp_replace(blanks, '[\x00-\x1f]', '', 'g'))]
    || list_transform(regexp_extract_all(blanks, '[\x00-\x1f]'), lambda blank: 'chr(' || unicode(blank) || ')'), ' || ');

-- With an exponent, since a bare 0.94 would be a decimal.
CREATE OR REPLACE TEMP MACRO _rsql_sql_number(x) AS CASE
    WHEN isinf(x) THEN _rsql_sql_text(x::VARCHAR) || '::DOUBLE'
    WHEN contains(x::DOUBLE::VARCHAR, 'e') THEN x::DOUBLE::VARCHAR
    ELSE x::DOUBLE::VARCHAR || 'e0'
END;

CREATE OR REPLACE TEMP MACRO _rsql_sql_list(items) AS '[' || coalesce(array_to_string(items, ', '), '') || ']';
CREATE OR REPLACE TEMP MACRO _rsql_sql_numbers(numbers) AS _rsql_sql_list(list_transform(numbers, lambda x: _rsql_sql_number(x)));
CREATE OR REPLACE TEMP MACRO _rsql_sql_texts(texts) AS _rsql_sql_list(list_transform(texts, lambda x: _rsql_sql_text(x)));

-- In brackets of 100, since an expression may nest only 1,000 deep.
CREATE OR REPLACE TEMP MACRO _rsql_sql_sum(items) AS array_to_string(list_transform(
    range(0, len(items), 100), lambda skipped: '(' || array_to_string(items[skipped + 1:skipped + 100], ' + ') || ')'), ' + ');

-- The place of a text among many, from 1, or NULL. A cast to an ENUM finds it by a hash.
CREATE OR REPLACE TEMP MACRO _rsql_sql_place(text, known) AS
    format('enum_code(TRY_CAST({} AS ENUM({})))::BIGINT + 1', text, _rsql_sql_texts(known)[2:-2]);

-- A struct's field, which it may lack.
CREATE OR REPLACE TEMP MACRO _rsql_sql_field(recipe, kind) AS list_reduce(
    list_transform((recipe -> 'path')::VARCHAR[], lambda name: _rsql_sql_text(name)),
    lambda inner_sql, name: 'variant_extract(' || inner_sql || ', ' || name || ')', _rsql_sql_name(recipe ->> '$.columns[0]') || '::VARIANT'
) || '::' || coalesce((MAP {'integer': 'DOUBLE', 'float': 'DOUBLE', 'duration': 'INTERVAL', 'unusable': 'VARCHAR[]'})[kind],
                      list_filter(['text', 'boolean', 'date', 'timestamp', 'timestamptz', 'time'], lambda known: known = kind)[1]);

-- A reading, from the SQL of its columns: see _rsql_reading.
CREATE OR REPLACE TEMP MACRO _rsql_sql_reading(recipe, x, y) AS format(CASE recipe ->> 'kind'
    WHEN 'has_word' THEN 'coalesce(contains('' '' || lower(translate(regexp_replace(({0})[:10000], {4}, '' '', ''g''), ''İΣς'', ''iσσ'')) || '' '', '' '' || {2} || '' ''), false)'
    WHEN 'has_item' THEN 'coalesce(contains((chr(31) || array_to_string({0}::VARCHAR[], chr(31)) || chr(31))[:10000], chr(31) || {2} || chr(31)), false)'
    WHEN 'length' THEN 'length({0})'
    WHEN 'code' THEN '({0})'
    WHEN 'seconds_between' THEN '(floor({1} / 1e6) - floor({0} / 1e6))'
    WHEN 'days_between' THEN '(floor({1} / 86400e6) - floor({0} / 86400e6))'
    WHEN 'weekday' THEN 'isodow({3})'
    WHEN 'day_of_month' THEN 'dayofmonth({3})'
    WHEN 'day_of_year' THEN 'dayofyear({3})'
    WHEN 'time_of_day' THEN '(60 * hour({3}) + minute({3}))'
    ELSE error(format('The model reads a column by ''{}'', which is new. Upgrade rsql.', recipe ->> 'kind'))
END, x, coalesce(y, ''), _rsql_sql_text(recipe ->> 'text'), format(
    'timezone({}, to_timestamp(floor({} / 1e6)))', _rsql_sql_text(coalesce(recipe ->> 'zone', 'UTC')), x), _rsql_sql_text(_rsql_separators())
) || '::DOUBLE';

-- Each attribute's value as text or as a double, cleaned as in training. Long whole numbers stay as they are.
-- Any exposure has the slot 0.
CREATE OR REPLACE TEMP MACRO _rsql_sql_values(parts, members) AS TABLE
WITH __rsql_read AS (
    SELECT *, CASE WHEN (recipe ->> 'kind') = 'field' THEN _rsql_sql_field(recipe, kind) ELSE _rsql_sql_name(attribute) END AS name,
           format(CASE WHEN padding = '' THEN '({0}::VARCHAR COLLATE C)' ELSE 'trim({0}::VARCHAR COLLATE C, {1})' END,
                  name, _rsql_sql_blanks(padding)) AS trimmed,
           CASE WHEN len(spelt) = 0 THEN trimmed ELSE format('(CASE {0} {1} ELSE {0} END)', trimmed, array_to_string(list_transform(
               spelt, lambda each, i: 'WHEN ' || _rsql_sql_text(each) || ' THEN ' || _rsql_sql_text(meant[i])), ' ')) END AS respelt,
           kind = 'integer' AND has_long_keys IS NOT NULL AS is_long,
           CASE WHEN kind = 'text' THEN respelt
                WHEN kind = 'unusable' THEN name
                WHEN is_long THEN name || '::HUGEINT'
                WHEN kind = 'time' THEN format('epoch_us({}::TIME)::DOUBLE', name)
                WHEN kind = 'timestamptz' AND (details::JSON ->> '$.type.time_unit') = 'ns' THEN format('(epoch_ns({}) // 1000)::DOUBLE', name)
                WHEN _rsql_family(kind) <> 'number' THEN format('epoch_us({})::DOUBLE', name)
                ELSE format('CASE WHEN isfinite({0}::DOUBLE) OR isinf({0}::DOUBLE) THEN {0}::DOUBLE + 0e0 END',
                            CASE WHEN may_be_text THEN respelt ELSE name END)
           END AS typed,
           CASE WHEN len(gaps) = 0 THEN typed
                ELSE format('CASE WHEN NOT list_contains({1}, {0}) THEN {0} END', typed, _rsql_sql_numbers(gaps)) END AS present
    FROM query_table(parts)
    LEFT JOIN (SELECT DISTINCT slot, true AS has_long_keys FROM query_table(members) WHERE regexp_full_match(key, '-?\d{16,}')) USING (slot)
    WHERE role IN ('attribute', 'source')
), __rsql_snapped AS MATERIALIZED (
    SELECT role, attribute, recipe, slot, kind, is_long,
           CASE WHEN len(snapped) = 0 THEN present ELSE format('CASE {} ELSE {} END', array_to_string(list_transform(snapped, lambda mark: format(
               'WHEN abs({0} - {1}) <= {2} THEN {1}', present, _rsql_sql_number(mark), _rsql_sql_number(_rsql_single(mark)))), ' '), present) END AS sql
    FROM __rsql_read
)
SELECT own.slot, own.kind, own.is_long AND own.recipe IS NULL AS is_long,
       CASE WHEN (own.recipe ->> 'kind') <> 'field' THEN _rsql_sql_reading(own.recipe, one.sql, other.sql) ELSE own.sql END AS sql
FROM __rsql_snapped AS own
LEFT JOIN __rsql_snapped AS one ON one.attribute = (own.recipe ->> '$.columns[0]')
LEFT JOIN __rsql_snapped AS other ON other.attribute = (own.recipe ->> '$.columns[1]')
WHERE own.role = 'attribute'
UNION ALL
SELECT 0, kind, false, format('CASE WHEN {0} > 0 THEN {0} END', sql)
FROM __rsql_snapped WHERE attribute = (SELECT any_value(details::JSON ->> 'exposure') FROM query_table(parts));

-- The number of a value's bin from 1, by two searches of up to eight steps.
CREATE OR REPLACE TEMP MACRO _rsql_sql_below(value, edge, twin) AS coalesce(
    'WHEN ' || value || ' < ' || _rsql_sql_number(edge) || coalesce(' AND ' || value || ' <> ' || _rsql_sql_number(twin), ''), 'WHEN true');
CREATE OR REPLACE TEMP MACRO _rsql_sql_bin(value, cuts, twins) AS 'CASE ' || array_to_string(list_transform(
    range(0, len(cuts) + 1, 8), lambda skipped: _rsql_sql_below(value, cuts[skipped + 8], twins[skipped + 8]) || ' THEN CASE ' || array_to_string(
        list_transform(range(skipped + 1, least(skipped + 8, len(cuts) + 1) + 1), lambda bin: _rsql_sql_below(value, cuts[bin], twins[bin]) || ' THEN ' || bin
    ), ' ') || ' END'), ' ') || ' END';

-- Each way in which the terms read an attribute. Its code is 0 for missing, then that of a bin, a special value or
-- a symbol, and `size` - 1 for any other value. `known` has the keys from code 1.
CREATE OR REPLACE TEMP MACRO _rsql_sql_codes(members, valued) AS TABLE
WITH __rsql_ways AS (
    SELECT slot, edges, starts, twins, coalesce(specials, []) AS apart, row_number() OVER (ORDER BY slot ASC, edges ASC NULLS LAST) AS way
    FROM (SELECT DISTINCT slot, edges, starts, twins, specials FROM query_table(members) WHERE role = 'term')
), __rsql_symbols AS (
    SELECT slot, list(key ORDER BY key ASC) AS symbols
    FROM (SELECT DISTINCT slot, key FROM query_table(members) WHERE key IS NOT NULL AND low IS NULL) GROUP BY slot
)
SELECT way, slot, edges, '__rsql_value_' || slot AS value,
       CASE WHEN edges IS NULL THEN coalesce(symbols, [])
            ELSE list_transform(['-inf'::DOUBLE] || edges, lambda x: x::VARCHAR) || list_transform(apart, lambda x: 'special ' || x)
       END AS known,
       len(known) + 2 AS size,
       format('coalesce({}, CASE WHEN {} IS NULL THEN 0 ELSE {} END)', CASE
           WHEN edges IS NOT NULL THEN 'CASE WHEN ' || value || ' IS NULL THEN 0 ' || coalesce(array_to_string(list_transform(
               apart, lambda x, i: format('WHEN {} = {} THEN {} ', value, _rsql_sql_number(x), len(edges) + 1 + i)), ''), '')
               || 'ELSE ' || _rsql_sql_bin(value, starts, twins) || ' END'
           WHEN len(known) = 0 THEN 'NULL'
           WHEN is_long THEN _rsql_sql_place(format('CASE WHEN abs({0}) > 9007199254740992 THEN {0}::VARCHAR ELSE {0}::DOUBLE::VARCHAR END', value), known)
           WHEN len(known) > 32 THEN _rsql_sql_place(value || '::VARCHAR', known)
           WHEN kind = 'text' THEN format('list_position({}, {})', _rsql_sql_texts(known), value)
           ELSE format('list_position({}, {})', _rsql_sql_numbers(known::DOUBLE[]), value)
       END, value, size - 1) AS sql
FROM __rsql_ways JOIN query_table(valued) USING (slot) LEFT JOIN __rsql_symbols USING (slot);

-- What each term adds to each class. The codes of its attributes are the digits of its cell's number.
CREATE OR REPLACE TEMP MACRO _rsql_sql_terms(members, coded) AS TABLE
WITH __rsql_named AS MATERIALIZED (
    SELECT *, list(slot) OVER (PARTITION BY id ORDER BY place ASC ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING) AS slots
    FROM query_table(members)
), __rsql_digits AS MATERIALIZED (
    SELECT slots, place, way, size,
           coalesce(product(size) OVER (PARTITION BY id ORDER BY place ASC ROWS BETWEEN 1 FOLLOWING AND UNBOUNDED FOLLOWING), 1)::BIGINT AS stride
    FROM __rsql_named AS member JOIN query_table(coded) AS read ON member.slot = read.slot AND member.edges IS NOT DISTINCT FROM read.edges
    WHERE role = 'term'
), __rsql_numbers AS (
    SELECT slots, max(size * stride) AS n_cells, string_agg(format('__rsql_code_{}::BIGINT * {}', way, stride), ' + ' ORDER BY place ASC) AS cell
    FROM __rsql_digits GROUP BY slots
), __rsql_filled AS (
    SELECT slots, class, sum(coalesce(code, 0) * stride)::BIGINT AS number, any_value(contribution) AS adds,
           any_value(' * (__rsql_value_' || slot || ' - ' || _rsql_sql_number(low) || ')') AS run, any_value(slope) AS rise
    FROM __rsql_named JOIN __rsql_digits USING (slots, place)
    LEFT JOIN (SELECT way, unnest(known) AS key, generate_subscripts(known, 1) AS code FROM query_table(coded)) USING (way, key)
    WHERE role = 'cell' AND (contribution <> 0 OR slope IS NOT NULL)
    GROUP BY id, slots, class
), __rsql_tables AS (
    SELECT slots, class, list(number ORDER BY number ASC) AS numbers, list(adds ORDER BY number ASC) AS amounts,
           string_agg(' WHEN ' || number || ' THEN ' || _rsql_sql_number(rise) || run, '' ORDER BY number ASC) AS lines
    FROM __rsql_filled GROUP BY slots, class
)
SELECT slots, class, CASE
    WHEN n_cells <= 4096 THEN format('{}[{} + 1]', _rsql_sql_numbers(list_transform(
        range(least(n_cells, 4096)), lambda each: coalesce(amounts[list_position(numbers, each)], 0))), cell)
    ELSE format('coalesce({}[{}], 0e0)', _rsql_sql_numbers(amounts), _rsql_sql_place('(' || cell || ')::VARCHAR', numbers::VARCHAR[]))
END || coalesce(' + CASE ' || cell || lines || ' ELSE 0e0 END', '') AS sql
FROM __rsql_tables JOIN __rsql_numbers USING (slots);

-- Each class, or the number, with its score and its label. With costs, the class of most merit saves the most.
CREATE OR REPLACE TEMP MACRO _rsql_sql_scores(parts, terms) AS TABLE
WITH __rsql_summed AS (
    SELECT class, list(sql ORDER BY slots ASC) AS adds FROM query_table(terms) GROUP BY class
), __rsql_savings AS (
    SELECT actual.number AS actual, predicted.class, list_max(costs[actual.number]) - costs[actual.number][predicted.number] AS saving
    FROM _rsql_target(parts), _rsql_classes(parts) AS actual, _rsql_classes(parts) AS predicted
    WHERE classifier = 'additive' AND costs IS NOT NULL
), __rsql_merits AS (
    SELECT class, _rsql_sql_sum(['0e0'] || coalesce(list(
        format('__rsql_odds_{} / __rsql_total * {}', actual, _rsql_sql_number(saving / most)) ORDER BY actual ASC
    ) FILTER (saving > 0), [])) AS merit
    FROM (SELECT *, max(saving) OVER () AS most FROM __rsql_savings) GROUP BY class
)
SELECT own.class, coalesce(number, 1) AS t, own.n_rows, merit,
       _rsql_sql_sum([_rsql_sql_number(own.contribution)] || coalesce(adds, [])) AS score,
       CASE of_target.kind
           WHEN 'text' THEN _rsql_sql_text(own.class)
           WHEN 'duration' THEN format('to_microseconds({})', TRY_CAST(own.value AS BIGINT))
           ELSE _rsql_sql_text(own.class) || '::' || (MAP {
               'integer': 'BIGINT', 'float': 'DOUBLE', 'boolean': 'BOOLEAN', 'date': 'DATE', 'time': 'TIME',
               'timestamp': 'TIMESTAMP', 'timestamptz': 'TIMESTAMPTZ'
           })[of_target.kind]
       END AS label
FROM query_table(parts) AS own
LEFT JOIN _rsql_classes(parts) AS numbered ON own.class = numbered.class
LEFT JOIN __rsql_summed AS summed ON own.class IS NOT DISTINCT FROM summed.class
LEFT JOIN __rsql_merits AS merits ON own.class = merits.class, _rsql_target(parts) AS of_target
WHERE own.role IN ('class', 'measure');

CREATE OR REPLACE TEMP MACRO _rsql_sql_step(name, earlier, added) AS
    format(E',\n__rsql_{} AS (SELECT *{} FROM __rsql_{})', name, coalesce(E',\n  ' || array_to_string(added, E',\n  '), ''), earlier);

-- One row, whose `query` gives the rows of `table_name` with their `prediction`.
CREATE OR REPLACE TEMP MACRO rsql_query(model, table_name, probabilities := false) AS TABLE
WITH __rsql_parts AS MATERIALIZED (
    SELECT *, position AS slot FROM _rsql_parts(model)
), __rsql_members AS MATERIALIZED (
    FROM _rsql_members('__rsql_parts')
), __rsql_valued AS MATERIALIZED (
    FROM _rsql_sql_values('__rsql_parts', '__rsql_members')
), __rsql_coded AS MATERIALIZED (
    FROM _rsql_sql_codes('__rsql_members', '__rsql_valued')
), __rsql_terms AS (
    FROM _rsql_sql_terms('__rsql_members', '__rsql_coded')
), __rsql_pieces AS (
    SELECT list(format('{} AS __rsql_score_{}', score, t) ORDER BY t ASC) AS scores,
           list('__rsql_score_' || t ORDER BY t ASC) AS score_names,
           list(format('exp(__rsql_score_{0} - __rsql_best) AS __rsql_odds_{0}', t) ORDER BY t ASC) AS odds,
           list('__rsql_odds_' || t ORDER BY t ASC) AS odds_names,
           list(format('{} AS __rsql_merit_{}', coalesce(merit, '__rsql_score_' || t), t) ORDER BY t ASC) AS merits,
           list('__rsql_merit_' || t ORDER BY t ASC) AS merit_names,
           -- Scores within 1e-9 tie. The more frequent class wins, then the first label.
           string_agg(format('WHEN __rsql_merit_{} >= __rsql_most - 1e-9 THEN {}', t, label), ' ' ORDER BY n_rows DESC, class ASC) AS choices,
           string_agg(format(', __rsql_odds_{} / __rsql_total AS {}', t, _rsql_sql_name('probability_' || class)), '' ORDER BY t ASC) AS chances,
           ['prediction'] || coalesce(list(_rsql_sql_name('probability_' || class) ORDER BY t ASC) FILTER (probabilities), []) AS outputs
    FROM _rsql_sql_scores('__rsql_parts', '__rsql_terms')
)
SELECT CASE WHEN probabilities AND link IS DISTINCT FROM 'softmax' THEN error(_rsql_no_probabilities(link))
            WHEN coalesce(table_name, '') = '' THEN error('The table''s name is empty. Give the name of the table to predict on.')
       ELSE format('WITH __rsql_given AS (FROM query_table({}))', _rsql_sql_text(table_name))
    || _rsql_sql_step('valued', 'given', (SELECT list(format('{} AS __rsql_value_{}', sql, slot) ORDER BY slot ASC) FROM __rsql_valued))
    || _rsql_sql_step('coded', 'valued', (SELECT list(format('{} AS __rsql_code_{}', sql, way) ORDER BY way ASC) FROM __rsql_coded))
    || _rsql_sql_step('scored', 'coded', scores)
    || _rsql_sql_step('compared', 'scored', ['greatest(' || array_to_string(score_names, ', ') || ') AS __rsql_best'])
    || _rsql_sql_step('raised', 'compared', odds)
    || _rsql_sql_step('summed', 'raised', [_rsql_sql_sum(odds_names) || ' AS __rsql_total'])
    || _rsql_sql_step('priced', 'summed', merits)
    || _rsql_sql_step('weighed', 'priced', ['greatest(' || array_to_string(merit_names, ', ') || ') AS __rsql_most'])
    || format(E'\nSELECT COLUMNS(lambda name: NOT starts_with(name, ''__rsql_'')),\n  {} AS prediction{}\nFROM __rsql_weighed',
              format(CASE WHEN is_in_seconds THEN 'to_microseconds(round({} * 1e6)::BIGINT)' ELSE '{}' END, CASE link
                  WHEN 'identity' THEN coalesce('greatest(__rsql_score_1, ' || _rsql_sql_number(lowest) || ')', '__rsql_score_1')
                  WHEN 'log' THEN 'exp(__rsql_score_1)' || coalesce((SELECT ' * __rsql_value_0' FROM __rsql_valued WHERE slot = 0), '')
                  ELSE 'CASE ' || choices || ' END'
              END),
              CASE WHEN probabilities THEN chances ELSE '' END)
    -- This is always true, but a name that the table has too is ambiguous in it, and stops the query.
    || format(E'\nWHERE NOT EXISTS (SELECT {} FROM query_table({}) AS your_table, (SELECT 1 AS {}) AS must_be_new WHERE false)',
              array_to_string(outputs, ', '), _rsql_sql_text(table_name), array_to_string(outputs, ', 1 AS '))
END AS query
FROM __rsql_pieces, _rsql_target('__rsql_parts');
