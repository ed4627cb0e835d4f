-- Statistics as a value. Like the score, they come for any document and both kinds of query.

CREATE FUNCTION bm25_statistics(doc anycompatible, query text) RETURNS jsonb
    AS 'MODULE_PATHNAME', 'bm25_statistics_wrapper' LANGUAGE c STABLE PARALLEL RESTRICTED SUPPORT bm25_support;
COMMENT ON FUNCTION bm25_statistics(anycompatible, text) IS 'the counts that scores for this query use';

CREATE FUNCTION bm25_statistics(doc anycompatible, query bm25query) RETURNS jsonb
    AS 'MODULE_PATHNAME', 'bm25_statistics_wrapper' LANGUAGE c STABLE PARALLEL RESTRICTED SUPPORT bm25_support;
COMMENT ON FUNCTION bm25_statistics(anycompatible, bm25query) IS 'the counts that scores for this query use';

CREATE FUNCTION bm25_total_step(jsonb, jsonb) RETURNS jsonb
    AS 'MODULE_PATHNAME', 'bm25_total_step_wrapper' LANGUAGE c IMMUTABLE PARALLEL SAFE;
COMMENT ON FUNCTION bm25_total_step IS 'internal: adds two statistics';

CREATE AGGREGATE bm25_total(statistics jsonb) (SFUNC = bm25_total_step, STYPE = jsonb, PARALLEL = SAFE);
COMMENT ON AGGREGATE bm25_total(jsonb) IS 'adds up the statistics of several tables or shards';

CREATE FUNCTION bm25_with_statistics(query text, statistics jsonb) RETURNS bm25query
    AS 'MODULE_PATHNAME', 'bm25_with_statistics_wrapper' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION bm25_with_statistics(text, jsonb) IS 'the query, to be scored with these statistics';

CREATE FUNCTION bm25_with_statistics(query bm25query, statistics jsonb) RETURNS bm25query
    AS 'MODULE_PATHNAME', 'bm25_with_statistics_wrapper' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION bm25_with_statistics(bm25query, jsonb) IS 'the query, to be scored with these statistics';

-- What the planner puts into the statements that go to shards.

CREATE FUNCTION bm25_shard_statistics(doc anyelement, query bm25query) RETURNS jsonb
    AS 'MODULE_PATHNAME', 'bm25_shard_statistics_wrapper' LANGUAGE c STABLE PARALLEL RESTRICTED SUPPORT bm25_support;
COMMENT ON FUNCTION bm25_shard_statistics IS 'internal: the statistics of each shard, once';

CREATE FUNCTION bm25_shard_query(doc anyelement, query text, is_scored boolean) RETURNS bm25query
    AS 'MODULE_PATHNAME', 'bm25_shard_query_wrapper' LANGUAGE c STABLE PARALLEL RESTRICTED;
COMMENT ON FUNCTION bm25_shard_query(anyelement, text, boolean) IS 'internal: the query as a shard is to run it';

CREATE FUNCTION bm25_shard_query(doc anyelement, query bm25query, is_scored boolean) RETURNS bm25query
    AS 'MODULE_PATHNAME', 'bm25_shard_query_wrapper' LANGUAGE c STABLE PARALLEL RESTRICTED;
COMMENT ON FUNCTION bm25_shard_query(anyelement, bm25query, boolean) IS 'internal: the query as a shard is to run it';
