-- Python behind a macro ---------------------------------------------------------------------------
-- There is one learner, and it is in Python. `rsql.register` replaces this macro with a call of it.

CREATE OR REPLACE TEMP MACRO _rsql_python(job, source, target, seen, options) AS error(format(
    'This macro calls Python, so it works only after rsql.register(connection). In a terminal, run `rsql {} FILE --target {}{}`.{}',
    job, target, CASE job WHEN 'fit' THEN ' -o model.parquet' ELSE '' END,
    CASE job WHEN 'fit' THEN ' rsql_predict and rsql_query then take ''model.parquet'' as the model.' ELSE '' END))::VARCHAR;

-- Python reads through a cursor of its own. By this it knows where to look, and whether it sees the same rows.
CREATE OR REPLACE TEMP MACRO _rsql_seen(source) AS TABLE
SELECT [current_database(), current_schema(), count(*)::VARCHAR, coalesce(sum(hash(*COLUMNS(*))), 0)::VARCHAR] AS seen
FROM query_table(source);

-- The model table of the additive model.
CREATE OR REPLACE TEMP MACRO rsql_fit_additive(
    source, target, attributes := NULL, interactions := NULL, max_terms := NULL, max_bins := NULL, monotone := NULL, sample_weight := NULL,
    link := NULL, error_costs := NULL, like_model := NULL, seed := NULL, intervals := NULL, task := NULL, include := NULL, exclude := NULL,
    categorical := NULL, numeric := NULL, weight := NULL, bins := 10, binning := NULL, edges := NULL, special_values := NULL, value_groups := NULL,
    exposure := NULL, positive := NULL, derive := NULL, order_by := 'auto', group_by := NULL
) AS TABLE
WITH __rsql_answer AS MATERIALIZED (
    SELECT _rsql_python('fit', source, target, seen, to_json({
        'attributes': attributes, 'interactions': interactions, 'max_terms': max_terms, 'max_bins': max_bins,
        'monotone': monotone, 'sample_weight': sample_weight, 'link': link, 'error_costs': error_costs, 'like_model': like_model,
        'seed': seed, 'intervals': intervals, 'task': task, 'include': include, 'exclude': exclude, 'categorical': categorical,
        'numeric': numeric, 'weight': weight, 'bins': bins, 'binning': binning, 'edges': edges, 'special_values': special_values,
        'value_groups': value_groups, 'exposure': exposure, 'positive': positive, 'derive': derive, 'order_by': order_by,
        'group_by': group_by
    })) AS answer FROM _rsql_seen(source)
)
SELECT unnest(line) FROM (SELECT unnest(answer::JSON::STRUCT(
    version INTEGER, role VARCHAR, attribute VARCHAR, value VARCHAR, low DOUBLE, high DOUBLE,
    second_attribute VARCHAR, second_value VARCHAR, second_low DOUBLE, second_high DOUBLE, class VARCHAR, contribution DOUBLE,
    kind VARCHAR, position BIGINT, n_rows BIGINT, edges DOUBLE[], details VARCHAR, second_edges DOUBLE[],
    more STRUCT(attribute VARCHAR, value VARCHAR, low DOUBLE, high DOUBLE, edges DOUBLE[])[], weights DOUBLE[]
)[]) AS line FROM __rsql_answer);

-- The few attributes that are enough, in the order chosen, and what each explains together with those before it.
CREATE OR REPLACE TEMP MACRO rsql_select(
    source, target, top := NULL, tolerance := NULL, keep := NULL, attribute_costs := NULL, sample_weight := NULL, seed := NULL, task := NULL,
    include := NULL, exclude := NULL, categorical := NULL, numeric := NULL, weight := NULL, bins := 10, binning := NULL, edges := NULL,
    special_values := NULL, value_groups := NULL, exposure := NULL, positive := NULL, derive := NULL, order_by := 'auto', group_by := NULL
) AS TABLE
WITH __rsql_answer AS MATERIALIZED (
    SELECT _rsql_python('select', source, target, seen, to_json({
        'top': top, 'tolerance': tolerance, 'keep': keep, 'attribute_costs': attribute_costs, 'sample_weight': sample_weight,
        'seed': seed, 'task': task, 'include': include, 'exclude': exclude, 'categorical': categorical, 'numeric': numeric,
        'weight': weight, 'bins': bins, 'binning': binning, 'edges': edges, 'special_values': special_values,
        'value_groups': value_groups, 'exposure': exposure, 'positive': positive, 'derive': derive, 'order_by': order_by,
        'group_by': group_by
    })) AS answer FROM _rsql_seen(source)
)
SELECT unnest(line) FROM (SELECT unnest(answer::JSON::STRUCT(
    attribute VARCHAR, explained DOUBLE, standard_error DOUBLE, explained_all DOUBLE, notes VARCHAR[]
)[]) AS line FROM __rsql_answer);

-- One row, as from rsql_evaluate, of rows that the models did not see.
CREATE OR REPLACE TEMP MACRO rsql_cross_validate(
    source, target, folds := NULL, classifier := NULL, attributes := NULL, interactions := NULL, max_terms := NULL, max_bins := NULL,
    monotone := NULL, sample_weight := NULL, link := NULL, error_costs := NULL, like_model := NULL, seed := NULL, task := NULL, include := NULL,
    exclude := NULL, categorical := NULL, numeric := NULL, weight := NULL, bins := 10, binning := NULL, edges := NULL, special_values := NULL,
    value_groups := NULL, exposure := NULL, positive := NULL, derive := NULL, order_by := 'auto', group_by := NULL
) AS TABLE
WITH __rsql_answer AS MATERIALIZED (
    SELECT _rsql_python('evaluate', source, target, seen, to_json({
        'folds': folds, 'classifier': classifier, 'attributes': attributes, 'interactions': interactions, 'max_terms': max_terms,
        'max_bins': max_bins, 'monotone': monotone, 'sample_weight': sample_weight, 'link': link, 'error_costs': error_costs,
        'like_model': like_model, 'seed': seed, 'task': task, 'include': include, 'exclude': exclude, 'categorical': categorical,
        'numeric': numeric, 'weight': weight, 'bins': bins, 'binning': binning, 'edges': edges, 'special_values': special_values,
        'value_groups': value_groups, 'exposure': exposure, 'positive': positive, 'derive': derive, 'order_by': order_by,
        'group_by': group_by
    })) AS answer FROM _rsql_seen(source)
)
SELECT unnest(line) FROM (SELECT unnest(answer::JSON::STRUCT(
    n_rows BIGINT, error DOUBLE, baseline_error DOUBLE, balanced_error DOUBLE, auc DOUBLE, penalty DOUBLE,
    confusion STRUCT(actual VARCHAR, predicted VARCHAR, count BIGINT)[], explained DOUBLE, log_loss DOUBLE, ks DOUBLE,
    rmse DOUBLE, mae DOUBLE, r2 DOUBLE, bias DOUBLE, baseline_mae DOUBLE, notes VARCHAR[]
)[]) AS line FROM __rsql_answer);
