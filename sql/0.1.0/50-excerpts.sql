-- Highlights, snippets and suggestions. Like the score, each comes for a text document and for any other.
--
-- The cost makes the planner compute them after a sort, for only the rows that a LIMIT lets through.

CREATE FUNCTION bm25_highlight(doc text, query text,
    start_tag text DEFAULT '<b>', end_tag text DEFAULT '</b>', escape_html boolean DEFAULT true) RETURNS text
    LANGUAGE c STABLE STRICT PARALLEL SAFE COST 200 SUPPORT bm25_support AS 'MODULE_PATHNAME', 'bm25_highlight_wrapper';
COMMENT ON FUNCTION bm25_highlight(text, text, text, text, boolean)
    IS 'the whole text, with its matches marked';

CREATE FUNCTION bm25_highlight(doc text, query bm25query,
    start_tag text DEFAULT '<b>', end_tag text DEFAULT '</b>', escape_html boolean DEFAULT true) RETURNS text
    LANGUAGE c STABLE STRICT PARALLEL SAFE COST 200 SUPPORT bm25_support AS 'MODULE_PATHNAME', 'bm25_highlight_wrapper';
COMMENT ON FUNCTION bm25_highlight(text, bm25query, text, text, boolean)
    IS 'the whole text, with its matches marked';

CREATE FUNCTION bm25_highlight(doc anyelement, query text,
    start_tag text DEFAULT '<b>', end_tag text DEFAULT '</b>', escape_html boolean DEFAULT true) RETURNS text
    LANGUAGE c STABLE STRICT PARALLEL SAFE COST 200 SUPPORT bm25_support AS 'MODULE_PATHNAME', 'bm25_highlight_wrapper';
COMMENT ON FUNCTION bm25_highlight(anyelement, text, text, text, boolean)
    IS 'the whole text, with its matches marked';

CREATE FUNCTION bm25_highlight(doc anyelement, query bm25query,
    start_tag text DEFAULT '<b>', end_tag text DEFAULT '</b>', escape_html boolean DEFAULT true) RETURNS text
    LANGUAGE c STABLE STRICT PARALLEL SAFE COST 200 SUPPORT bm25_support AS 'MODULE_PATHNAME', 'bm25_highlight_wrapper';
COMMENT ON FUNCTION bm25_highlight(anyelement, bm25query, text, text, boolean)
    IS 'the whole text, with its matches marked';

CREATE FUNCTION bm25_snippet(doc text, query text, max_words integer DEFAULT 30,
    start_tag text DEFAULT '<b>', end_tag text DEFAULT '</b>', escape_html boolean DEFAULT true) RETURNS text
    LANGUAGE c STABLE STRICT PARALLEL SAFE COST 200 SUPPORT bm25_support AS 'MODULE_PATHNAME', 'bm25_snippet_wrapper';
COMMENT ON FUNCTION bm25_snippet(text, text, integer, text, text, boolean)
    IS 'the best passage, with its matches marked';

CREATE FUNCTION bm25_snippet(doc text, query bm25query, max_words integer DEFAULT 30,
    start_tag text DEFAULT '<b>', end_tag text DEFAULT '</b>', escape_html boolean DEFAULT true) RETURNS text
    LANGUAGE c STABLE STRICT PARALLEL SAFE COST 200 SUPPORT bm25_support AS 'MODULE_PATHNAME', 'bm25_snippet_wrapper';
COMMENT ON FUNCTION bm25_snippet(text, bm25query, integer, text, text, boolean)
    IS 'the best passage, with its matches marked';

CREATE FUNCTION bm25_snippet(doc anyelement, query text, max_words integer DEFAULT 30,
    start_tag text DEFAULT '<b>', end_tag text DEFAULT '</b>', escape_html boolean DEFAULT true) RETURNS text
    LANGUAGE c STABLE STRICT PARALLEL SAFE COST 200 SUPPORT bm25_support AS 'MODULE_PATHNAME', 'bm25_snippet_wrapper';
COMMENT ON FUNCTION bm25_snippet(anyelement, text, integer, text, text, boolean)
    IS 'the best passage, with its matches marked';

CREATE FUNCTION bm25_snippet(doc anyelement, query bm25query, max_words integer DEFAULT 30,
    start_tag text DEFAULT '<b>', end_tag text DEFAULT '</b>', escape_html boolean DEFAULT true) RETURNS text
    LANGUAGE c STABLE STRICT PARALLEL SAFE COST 200 SUPPORT bm25_support AS 'MODULE_PATHNAME', 'bm25_snippet_wrapper';
COMMENT ON FUNCTION bm25_snippet(anyelement, bm25query, integer, text, text, boolean)
    IS 'the best passage, with its matches marked';

CREATE FUNCTION bm25_suggest_final(internal) RETURNS text
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'bm25_suggest_final_wrapper';
COMMENT ON FUNCTION bm25_suggest_final(internal) IS 'aggregate final function';

CREATE FUNCTION bm25_suggest_step(internal, text, text) RETURNS internal
    LANGUAGE c STABLE PARALLEL SAFE COST 200 AS 'MODULE_PATHNAME', 'bm25_suggest_step_wrapper';
COMMENT ON FUNCTION bm25_suggest_step(internal, text, text) IS 'aggregate transition function';

CREATE AGGREGATE bm25_suggest(doc text, text text) (
    SFUNC = bm25_suggest_step, STYPE = internal, FINALFUNC = bm25_suggest_final, PARALLEL = RESTRICTED
);
COMMENT ON AGGREGATE bm25_suggest(text, text) IS 'the text, with its typos corrected from the words of the documents';

CREATE FUNCTION bm25_suggest_step(internal, anyelement, text) RETURNS internal
    LANGUAGE c STABLE PARALLEL SAFE COST 200 AS 'MODULE_PATHNAME', 'bm25_suggest_step_wrapper';
COMMENT ON FUNCTION bm25_suggest_step(internal, anyelement, text) IS 'aggregate transition function';

CREATE AGGREGATE bm25_suggest(doc anyelement, text text) (
    SFUNC = bm25_suggest_step, STYPE = internal, FINALFUNC = bm25_suggest_final, PARALLEL = RESTRICTED
);
COMMENT ON AGGREGATE bm25_suggest(anyelement, text) IS 'the text, with its typos corrected from the words of the documents';
