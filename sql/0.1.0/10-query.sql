-- The query type. There is no cast from text, so that words can never be read as the type's own syntax: each function
-- that takes a query has a twin that takes plain text, which an untyped literal or parameter prefers.

CREATE TYPE bm25query;

CREATE FUNCTION bm25query_in(cstring) RETURNS bm25query
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'bm25query_in_wrapper';
COMMENT ON FUNCTION bm25query_in(cstring) IS 'I/O';

CREATE FUNCTION bm25query_out(bm25query) RETURNS cstring
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'bm25query_out_wrapper';
COMMENT ON FUNCTION bm25query_out(bm25query) IS 'I/O';

CREATE FUNCTION bm25query_recv(internal) RETURNS bm25query
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'bm25query_recv_wrapper';
COMMENT ON FUNCTION bm25query_recv(internal) IS 'I/O';

CREATE FUNCTION bm25query_send(bm25query) RETURNS bytea
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'bm25query_send_wrapper';
COMMENT ON FUNCTION bm25query_send(bm25query) IS 'I/O';

CREATE TYPE bm25query (
    INPUT = bm25query_in, OUTPUT = bm25query_out, RECEIVE = bm25query_recv, SEND = bm25query_send,
    INTERNALLENGTH = VARIABLE, STORAGE = extended
);
COMMENT ON TYPE bm25query IS 'a search, as built by bm25_any, bm25_parse and the like';

CREATE FUNCTION bm25_any(text text, min_match integer DEFAULT 1, typos integer DEFAULT 0) RETURNS bm25query
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'bm25_any_wrapper';
COMMENT ON FUNCTION bm25_any(text, integer, integer) IS 'matches at least min_match of the words';

CREATE FUNCTION bm25_parse(text text, match_all boolean DEFAULT false, typos integer DEFAULT 0) RETURNS bm25query
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'bm25_parse_wrapper';
COMMENT ON FUNCTION bm25_parse(text, boolean, integer) IS 'reads search-box syntax';

-- Postgres reads a default from the catalog twice in each call, which takes longer than building the query.

CREATE FUNCTION bm25_all(text text) RETURNS bm25query
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'bm25_all_wrapper';
COMMENT ON FUNCTION bm25_all(text) IS 'matches every word';

CREATE FUNCTION bm25_all(text text, typos integer) RETURNS bm25query
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'bm25_all_wrapper';
COMMENT ON FUNCTION bm25_all(text, integer) IS 'matches every word';

CREATE FUNCTION bm25_phrase(text text) RETURNS bm25query
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'bm25_phrase_wrapper';
COMMENT ON FUNCTION bm25_phrase(text) IS 'matches the words in order';

CREATE FUNCTION bm25_phrase(text text, slop integer) RETURNS bm25query
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'bm25_phrase_wrapper';
COMMENT ON FUNCTION bm25_phrase(text, integer) IS 'matches the words in order, with at most slop others between them';

CREATE FUNCTION bm25_prefix(text text) RETURNS bm25query
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'bm25_prefix_wrapper';
COMMENT ON FUNCTION bm25_prefix(text) IS 'matches every word, the last one unfinished';

CREATE FUNCTION bm25_prefix(text text, typos integer) RETURNS bm25query
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'bm25_prefix_wrapper';
COMMENT ON FUNCTION bm25_prefix(text, integer) IS 'matches every word, the last one unfinished';

-- "any" takes every mix of text and queries, but cannot give a type to a parameter: the other three forms do.

CREATE FUNCTION bm25_and(VARIADIC queries "any") RETURNS bm25query
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'bm25_and_wrapper';
COMMENT ON FUNCTION bm25_and(VARIADIC "any") IS 'matches all the queries';

CREATE FUNCTION bm25_and(VARIADIC queries text[]) RETURNS bm25query
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'bm25_and_wrapper';
COMMENT ON FUNCTION bm25_and(VARIADIC text[]) IS 'matches all the queries';

CREATE FUNCTION bm25_and(text, bm25query) RETURNS bm25query
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'bm25_and_wrapper';
COMMENT ON FUNCTION bm25_and(text, bm25query) IS 'matches all the queries';

CREATE FUNCTION bm25_and(bm25query, text) RETURNS bm25query
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'bm25_and_wrapper';
COMMENT ON FUNCTION bm25_and(bm25query, text) IS 'matches all the queries';

CREATE FUNCTION bm25_or(VARIADIC queries "any") RETURNS bm25query
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'bm25_or_wrapper';
COMMENT ON FUNCTION bm25_or(VARIADIC "any") IS 'matches any of the queries';

CREATE FUNCTION bm25_or(VARIADIC queries text[]) RETURNS bm25query
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'bm25_or_wrapper';
COMMENT ON FUNCTION bm25_or(VARIADIC text[]) IS 'matches any of the queries';

CREATE FUNCTION bm25_or(text, bm25query) RETURNS bm25query
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'bm25_or_wrapper';
COMMENT ON FUNCTION bm25_or(text, bm25query) IS 'matches any of the queries';

CREATE FUNCTION bm25_or(bm25query, text) RETURNS bm25query
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'bm25_or_wrapper';
COMMENT ON FUNCTION bm25_or(bm25query, text) IS 'matches any of the queries';

CREATE FUNCTION bm25_not(query bm25query) RETURNS bm25query
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'bm25_not_wrapper';
COMMENT ON FUNCTION bm25_not(bm25query) IS 'matches what the query does not';

CREATE FUNCTION bm25_not(query text) RETURNS bm25query
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'bm25_not_wrapper';
COMMENT ON FUNCTION bm25_not(text) IS 'matches what the query does not';

CREATE FUNCTION bm25_boost(query bm25query, factor float8) RETURNS bm25query
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'bm25_boost_wrapper';
COMMENT ON FUNCTION bm25_boost(bm25query, float8) IS 'multiplies the score of the query';

CREATE FUNCTION bm25_boost(query text, factor float8) RETURNS bm25query
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'bm25_boost_wrapper';
COMMENT ON FUNCTION bm25_boost(text, float8) IS 'multiplies the score of the query';

CREATE FUNCTION bm25_field(query bm25query, field text) RETURNS bm25query
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'bm25_field_wrapper';
COMMENT ON FUNCTION bm25_field(bm25query, text) IS 'searches one column only';

CREATE FUNCTION bm25_field(query text, field text) RETURNS bm25query
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'bm25_field_wrapper';
COMMENT ON FUNCTION bm25_field(text, text) IS 'searches one column only';

CREATE FUNCTION bm25_using(query bm25query, index text) RETURNS bm25query
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'bm25_using_wrapper';
COMMENT ON FUNCTION bm25_using(bm25query, text) IS 'names the index that supplies the language and statistics';

CREATE FUNCTION bm25_using(query text, index text) RETURNS bm25query
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'bm25_using_wrapper';
COMMENT ON FUNCTION bm25_using(text, text) IS 'names the index that supplies the language and statistics';
