-- The measures are defined as in trec_eval, down to its order for rows of equal score.
CREATE FUNCTION bm25_evaluate(
    index regclass, judgments regclass, k integer DEFAULT 10,
    k1 float8 DEFAULT NULL, b float8 DEFAULT NULL, weights float8[] DEFAULT NULL,
    variant text DEFAULT NULL, delta float8 DEFAULT NULL,
    key_column name DEFAULT NULL, depth integer DEFAULT 1000
) RETURNS TABLE (query text, ndcg float8, mrr float8, recall float8, map float8)
LANGUAGE plpgsql STABLE SET jit = off AS $function$
DECLARE
    searched regclass;
    predicate text;
    key record;
    missing text;
BEGIN
    IF k IS NULL OR depth IS NULL OR least(k, depth) < 1 THEN
        RAISE invalid_parameter_value USING MESSAGE = 'arguments "k" and "depth" must be 1 or more';
    END IF;
    IF index IS NULL OR judgments IS NULL THEN
        RAISE null_value_not_allowed USING MESSAGE = 'arguments "index" and "judgments" must not be null';
    END IF;

    SELECT i.indrelid, coalesce(pg_get_expr(i.indpred, i.indrelid), 'true') INTO searched, predicate
    FROM pg_catalog.pg_index i
    JOIN pg_catalog.pg_class c ON c.oid = i.indexrelid
    JOIN pg_catalog.pg_am am ON am.oid = c.relam AND am.amname = 'bm25'
    WHERE i.indexrelid = index;
    IF NOT FOUND THEN
        RAISE wrong_object_type USING MESSAGE = format('"%s" is not a bm25 index', index);
    END IF;

    SELECT a.attname AS name, format_type(a.atttypid, -1) AS type INTO key
    FROM pg_catalog.pg_attribute a
    LEFT JOIN pg_catalog.pg_constraint p ON p.conrelid = a.attrelid AND p.contype = 'p'
    WHERE a.attrelid = searched AND NOT a.attisdropped
      AND coalesce(a.attname = key_column, p.conkey = ARRAY[a.attnum]);
    IF NOT FOUND THEN
        RAISE undefined_column USING
            MESSAGE = format('table %s has no %s', searched,
                             coalesce('column "' || key_column || '"', 'primary key of one column')),
            HINT = 'Name the column that the judgments refer to in key_column.';
    END IF;

    SELECT min(needed) INTO missing FROM unnest('{query, key, grade}'::name[]) needed
    WHERE NOT EXISTS (SELECT FROM pg_catalog.pg_attribute a WHERE a.attrelid = judgments AND a.attname = needed);
    IF missing IS NOT NULL THEN
        RAISE undefined_column USING
            MESSAGE = format('%s has no column "%s"', judgments, missing),
            HINT = 'Judgments need the columns query, key and grade. A view can rename yours.';
    END IF;

    RETURN QUERY EXECUTE format($sql$
        WITH judged AS (
            SELECT j.query::text COLLATE "C" AS query, j.key::%3$s::text COLLATE "C" AS key,
                   max(j.grade::float8) AS gain
            FROM %1$s j WHERE (j.query, j.key, j.grade) IS NOT NULL GROUP BY 1, 2
        ), searches AS MATERIALIZED (
            SELECT q.query, q.keys, q.gains, ARRAY(
                SELECT d.%4$I::text COLLATE "C" FROM %2$s d
                WHERE @extschema@.bm25_match(d.*, @extschema@.bm25_using(@extschema@.bm25_any(q.query), %5$L))
                  AND (%6$s)
                ORDER BY @extschema@.bm25_score(
                    d.*, @extschema@.bm25_using(@extschema@.bm25_any(q.query), %5$L), $3, $4, $5, $6, $7) DESC, 1 DESC
                LIMIT $2) AS ranking
            FROM (SELECT query, array_agg(key) AS keys, array_agg(gain) AS gains FROM judged GROUP BY query) q
        ), measured AS (
            SELECT s.query, m.* FROM searches s, LATERAL (
                SELECT coalesce(sum(gain / ln(1 + rank::float8)) FILTER (WHERE rank <= $1)
                                / sum(gain / ln(1 + ideal::float8)) FILTER (WHERE ideal <= $1), 0) AS ndcg,
                       coalesce(1 / min(rank)::float8, 0) AS mrr,
                       coalesce(avg(((rank <= $1) IS TRUE)::integer::float8), 0) AS recall,
                       coalesce(avg(coalesce(found / rank::float8, 0)), 0) AS map
                FROM (
                    SELECT gain, rank, row_number() OVER (ORDER BY gain DESC) AS ideal,
                           row_number() OVER (ORDER BY rank) AS found
                    FROM unnest(s.keys, s.gains) j (key, gain), array_position(s.ranking, key) rank
                    WHERE gain > 0
                ) relevant
            ) m
        )
        SELECT query, avg(ndcg), avg(mrr), avg(recall), avg(map) FROM measured
        GROUP BY ROLLUP (query) ORDER BY query NULLS FIRST
    $sql$, judgments, searched, key.type, key.name, index, predicate)
    USING k, greatest(k, depth), k1, b, weights, variant, delta;
END
$function$;
COMMENT ON FUNCTION bm25_evaluate IS
    'nDCG@k, MRR, recall@k and MAP of an index against judgments: overall (query is NULL), then for each query';

CREATE FUNCTION bm25_tune(index regclass, judgments regclass, k integer DEFAULT 10, key_column name DEFAULT NULL)
RETURNS TABLE (
    ndcg_before float8, ndcg_after float8, standard_error float8,
    k1 float8, b float8, weights float8[], summary text, statement text
) LANGUAGE c STABLE ROWS 1 AS 'MODULE_PATHNAME', 'bm25_tune_wrapper';
COMMENT ON FUNCTION bm25_tune IS
    'searches k1, b and weights for the best nDCG@k, and reports the gain on queries it did not tune on';
