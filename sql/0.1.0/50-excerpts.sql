-- Highlights, snippets and suggestions.
--
-- The cost makes the planner compute them after a sort, for only the rows that a LIMIT lets through.

CREATE FUNCTION bm25_highlight(doc anycompatible, query text,
    start_tag text DEFAULT '<b>', end_tag text DEFAULT '</b>', escape_html boolean DEFAULT true) RETURNS text
    LANGUAGE c STABLE STRICT PARALLEL SAFE COST 200 SUPPORT bm25_support AS 'MODULE_PATHNAME', 'bm25_highlight_wrapper';
COMMENT ON FUNCTION bm25_highlight(anycompatible, text, text, text, boolean)
    IS 'the whole text, with its matches marked';

CREATE FUNCTION bm25_highlight(doc anycompatible, query bm25query,
    start_tag text DEFAULT '<b>', end_tag text DEFAULT '</b>', escape_html boolean DEFAULT true) RETURNS text
    LANGUAGE c STABLE STRICT PARALLEL SAFE COST 200 SUPPORT bm25_support AS 'MODULE_PATHNAME', 'bm25_highlight_wrapper';
COMMENT ON FUNCTION bm25_highlight(anycompatible, bm25query, text, text, boolean)
    IS 'the whole text, with its matches marked';

-- As with the score, the usual call has a form without defaults.

CREATE FUNCTION bm25_snippet(doc text, query text) RETURNS text
    LANGUAGE c STABLE STRICT PARALLEL SAFE COST 200 SUPPORT bm25_support AS 'MODULE_PATHNAME', 'bm25_snippet_wrapper';
COMMENT ON FUNCTION bm25_snippet(text, text) IS 'the best passage, with its matches marked';

CREATE FUNCTION bm25_snippet(doc text, query bm25query) RETURNS text
    LANGUAGE c STABLE STRICT PARALLEL SAFE COST 200 SUPPORT bm25_support AS 'MODULE_PATHNAME', 'bm25_snippet_wrapper';
COMMENT ON FUNCTION bm25_snippet(text, bm25query) IS 'the best passage, with its matches marked';

CREATE FUNCTION bm25_snippet(doc anycompatible, query text, max_words integer DEFAULT 30,
    start_tag text DEFAULT '<b>', end_tag text DEFAULT '</b>', escape_html boolean DEFAULT true) RETURNS text
    LANGUAGE c STABLE STRICT PARALLEL SAFE COST 200 SUPPORT bm25_support AS 'MODULE_PATHNAME', 'bm25_snippet_wrapper';
COMMENT ON FUNCTION bm25_snippet(anycompatible, text, integer, text, text, boolean)
    IS 'the best passage, with its matches marked';

CREATE FUNCTION bm25_snippet(doc anycompatible, query bm25query, max_words integer DEFAULT 30,
    start_tag text DEFAULT '<b>', end_tag text DEFAULT '</b>', escape_html boolean DEFAULT true) RETURNS text
    LANGUAGE c STABLE STRICT PARALLEL SAFE COST 200 SUPPORT bm25_support AS 'MODULE_PATHNAME', 'bm25_snippet_wrapper';
COMMENT ON FUNCTION bm25_snippet(anycompatible, bm25query, integer, text, text, boolean)
    IS 'the best passage, with its matches marked';

CREATE FUNCTION bm25_suggest_final(internal) RETURNS text
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'bm25_suggest_final_wrapper';
COMMENT ON FUNCTION bm25_suggest_final(internal) IS 'aggregate final function';

CREATE FUNCTION bm25_suggest_step(internal, anycompatible, text) RETURNS internal
    LANGUAGE c STABLE PARALLEL SAFE COST 200 AS 'MODULE_PATHNAME', 'bm25_suggest_step_wrapper';
COMMENT ON FUNCTION bm25_suggest_step(internal, anycompatible, text) IS 'aggregate transition function';

CREATE AGGREGATE bm25_suggest(doc anycompatible, text text) (
    SFUNC = bm25_suggest_step, STYPE = internal, FINALFUNC = bm25_suggest_final, PARALLEL = RESTRICTED
);
COMMENT ON AGGREGATE bm25_suggest(anycompatible, text) IS 'the text, with its typos corrected from the words of the documents';
