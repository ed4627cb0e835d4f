-- Match, score and explanation.
--
-- Each comes for both kinds of query. The document is anycompatible, which unlike anyelement takes a literal or a
-- parameter as text. The support function finds the index that a call means, and adds it to the call as a bm25binding.

CREATE TYPE bm25binding;

CREATE FUNCTION bm25binding_in(cstring) RETURNS bm25binding
    AS 'MODULE_PATHNAME', 'bm25binding_in_wrapper' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION bm25binding_in(cstring) IS 'internal: refuses all input';

CREATE FUNCTION bm25binding_out(bm25binding) RETURNS cstring
    AS 'MODULE_PATHNAME', 'bm25binding_out_wrapper' LANGUAGE c STABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION bm25binding_out(bm25binding) IS 'internal: the name of the index that a call was bound to';

CREATE TYPE bm25binding (INPUT = bm25binding_in, OUTPUT = bm25binding_out, INTERNALLENGTH = VARIABLE);
COMMENT ON TYPE bm25binding IS 'internal: the index that the planner chose for a call';

CREATE FUNCTION bm25_support(internal) RETURNS internal
    AS 'MODULE_PATHNAME', 'bm25_support_wrapper' LANGUAGE c STRICT;
COMMENT ON FUNCTION bm25_support(internal) IS 'internal: planner support for functions of a document and a query';

CREATE FUNCTION bm25_document(anyelement) RETURNS anyelement
    AS 'MODULE_PATHNAME', 'bm25_document_wrapper' LANGUAGE c STABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION bm25_document(anyelement) IS 'internal: its argument, with the binding of a match under ANY or ALL';

-- The operators' own estimators serve only under ANY or ALL. The forms for text win over those of tsvector when neither
-- operand has a type.

CREATE FUNCTION bm25_match(doc text, query text) RETURNS boolean
    AS 'MODULE_PATHNAME', 'bm25_match_wrapper' LANGUAGE c STABLE STRICT PARALLEL SAFE SUPPORT bm25_support;
COMMENT ON FUNCTION bm25_match(text, text) IS 'whether the document matches the query';
CREATE OPERATOR @@@ (LEFTARG = text, RIGHTARG = text, FUNCTION = bm25_match,
    RESTRICT = contsel, JOIN = contjoinsel);
COMMENT ON OPERATOR @@@ (text, text) IS 'whether the document matches the query';

CREATE FUNCTION bm25_match(doc text, query bm25query) RETURNS boolean
    AS 'MODULE_PATHNAME', 'bm25_match_wrapper' LANGUAGE c STABLE STRICT PARALLEL SAFE SUPPORT bm25_support;
COMMENT ON FUNCTION bm25_match(text, bm25query) IS 'whether the document matches the query';
CREATE OPERATOR @@@ (LEFTARG = text, RIGHTARG = bm25query, FUNCTION = bm25_match,
    RESTRICT = contsel, JOIN = contjoinsel);
COMMENT ON OPERATOR @@@ (text, bm25query) IS 'whether the document matches the query';

CREATE FUNCTION bm25_match(doc anycompatible, query text) RETURNS boolean
    AS 'MODULE_PATHNAME', 'bm25_match_wrapper' LANGUAGE c STABLE STRICT PARALLEL SAFE SUPPORT bm25_support;
COMMENT ON FUNCTION bm25_match(anycompatible, text) IS 'whether the document matches the query';
CREATE OPERATOR @@@ (LEFTARG = anycompatible, RIGHTARG = text, FUNCTION = bm25_match,
    RESTRICT = contsel, JOIN = contjoinsel);
COMMENT ON OPERATOR @@@ (anycompatible, text) IS 'whether the document matches the query';

CREATE FUNCTION bm25_match(doc anycompatible, query bm25query) RETURNS boolean
    AS 'MODULE_PATHNAME', 'bm25_match_wrapper' LANGUAGE c STABLE STRICT PARALLEL SAFE SUPPORT bm25_support;
COMMENT ON FUNCTION bm25_match(anycompatible, bm25query) IS 'whether the document matches the query';
CREATE OPERATOR @@@ (LEFTARG = anycompatible, RIGHTARG = bm25query, FUNCTION = bm25_match,
    RESTRICT = contsel, JOIN = contjoinsel);
COMMENT ON OPERATOR @@@ (anycompatible, bm25query) IS 'whether the document matches the query';

-- Leakproof, so that the index serves it beneath a security barrier: no error depends on the document. Only the planner
-- can call it, which first compiles the query.

CREATE FUNCTION bm25_checked_match(doc internal, query text) RETURNS boolean
    AS 'MODULE_PATHNAME', 'bm25_match_wrapper' LANGUAGE c STABLE STRICT LEAKPROOF PARALLEL SAFE SUPPORT bm25_support;
COMMENT ON FUNCTION bm25_checked_match(internal, text) IS 'internal: a match whose query is known to raise no error';

CREATE FUNCTION bm25_checked_match(doc internal, query bm25query) RETURNS boolean
    AS 'MODULE_PATHNAME', 'bm25_match_wrapper' LANGUAGE c STABLE STRICT LEAKPROOF PARALLEL SAFE SUPPORT bm25_support;
COMMENT ON FUNCTION bm25_checked_match(internal, bm25query) IS 'internal: a match whose query is known to raise no error';

-- Parallel restricted, because a worker would see other statistics than the leader's. The usual calls have forms of
-- their own, since reading five defaults from the catalog takes a tenth of a short search.

CREATE FUNCTION bm25_score(doc text, query text) RETURNS float8
    AS 'MODULE_PATHNAME', 'bm25_score_wrapper' LANGUAGE c STABLE PARALLEL RESTRICTED SUPPORT bm25_support;
COMMENT ON FUNCTION bm25_score(text, text) IS 'the BM25 score of the document for the query';

CREATE FUNCTION bm25_score(doc text, query bm25query) RETURNS float8
    AS 'MODULE_PATHNAME', 'bm25_score_wrapper' LANGUAGE c STABLE PARALLEL RESTRICTED SUPPORT bm25_support;
COMMENT ON FUNCTION bm25_score(text, bm25query) IS 'the BM25 score of the document for the query';

CREATE FUNCTION bm25_score(doc text, query text, k1 float8, b float8) RETURNS float8
    AS 'MODULE_PATHNAME', 'bm25_score_wrapper' LANGUAGE c STABLE PARALLEL RESTRICTED SUPPORT bm25_support;
COMMENT ON FUNCTION bm25_score(text, text, float8, float8) IS 'the BM25 score of the document for the query';

CREATE FUNCTION bm25_score(doc text, query bm25query, k1 float8, b float8) RETURNS float8
    AS 'MODULE_PATHNAME', 'bm25_score_wrapper' LANGUAGE c STABLE PARALLEL RESTRICTED SUPPORT bm25_support;
COMMENT ON FUNCTION bm25_score(text, bm25query, float8, float8) IS 'the BM25 score of the document for the query';

CREATE FUNCTION bm25_score(doc anycompatible, query text,
    k1 float8 DEFAULT NULL, b float8 DEFAULT NULL, weights float8[] DEFAULT NULL,
    variant text DEFAULT NULL, delta float8 DEFAULT NULL) RETURNS float8
    AS 'MODULE_PATHNAME', 'bm25_score_wrapper' LANGUAGE c STABLE PARALLEL RESTRICTED SUPPORT bm25_support;
COMMENT ON FUNCTION bm25_score(anycompatible, text, float8, float8, float8[], text, float8)
    IS 'the BM25 score of the document for the query';

CREATE FUNCTION bm25_score(doc anycompatible, query bm25query,
    k1 float8 DEFAULT NULL, b float8 DEFAULT NULL, weights float8[] DEFAULT NULL,
    variant text DEFAULT NULL, delta float8 DEFAULT NULL) RETURNS float8
    AS 'MODULE_PATHNAME', 'bm25_score_wrapper' LANGUAGE c STABLE PARALLEL RESTRICTED SUPPORT bm25_support;
COMMENT ON FUNCTION bm25_score(anycompatible, bm25query, float8, float8, float8[], text, float8)
    IS 'the BM25 score of the document for the query';

CREATE FUNCTION bm25_distance(doc anycompatible, query text) RETURNS float8
    AS 'MODULE_PATHNAME', 'bm25_distance_wrapper' LANGUAGE c STABLE PARALLEL RESTRICTED SUPPORT bm25_support;
COMMENT ON FUNCTION bm25_distance(anycompatible, text) IS 'minus the BM25 score, for ascending order';
CREATE OPERATOR <@> (LEFTARG = anycompatible, RIGHTARG = text, FUNCTION = bm25_distance);
COMMENT ON OPERATOR <@> (anycompatible, text) IS 'minus the BM25 score, for ascending order';

CREATE FUNCTION bm25_distance(doc anycompatible, query bm25query) RETURNS float8
    AS 'MODULE_PATHNAME', 'bm25_distance_wrapper' LANGUAGE c STABLE PARALLEL RESTRICTED SUPPORT bm25_support;
COMMENT ON FUNCTION bm25_distance(anycompatible, bm25query) IS 'minus the BM25 score, for ascending order';
CREATE OPERATOR <@> (LEFTARG = anycompatible, RIGHTARG = bm25query, FUNCTION = bm25_distance);
COMMENT ON OPERATOR <@> (anycompatible, bm25query) IS 'minus the BM25 score, for ascending order';

CREATE FUNCTION bm25_explain(doc anycompatible, query text,
    k1 float8 DEFAULT NULL, b float8 DEFAULT NULL, weights float8[] DEFAULT NULL,
    variant text DEFAULT NULL, delta float8 DEFAULT NULL) RETURNS jsonb
    AS 'MODULE_PATHNAME', 'bm25_explain_wrapper' LANGUAGE c STABLE PARALLEL RESTRICTED SUPPORT bm25_support;
COMMENT ON FUNCTION bm25_explain(anycompatible, text, float8, float8, float8[], text, float8)
    IS 'the numbers that make up the BM25 score';

CREATE FUNCTION bm25_explain(doc anycompatible, query bm25query,
    k1 float8 DEFAULT NULL, b float8 DEFAULT NULL, weights float8[] DEFAULT NULL,
    variant text DEFAULT NULL, delta float8 DEFAULT NULL) RETURNS jsonb
    AS 'MODULE_PATHNAME', 'bm25_explain_wrapper' LANGUAGE c STABLE PARALLEL RESTRICTED SUPPORT bm25_support;
COMMENT ON FUNCTION bm25_explain(anycompatible, bm25query, float8, float8, float8[], text, float8)
    IS 'the numbers that make up the BM25 score';
