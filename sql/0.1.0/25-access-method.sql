CREATE FUNCTION bm25_handler(internal) RETURNS index_am_handler
    LANGUAGE c AS 'MODULE_PATHNAME', 'bm25_handler_wrapper';
COMMENT ON FUNCTION bm25_handler(internal) IS 'the handler of the bm25 index access method';

CREATE ACCESS METHOD bm25 TYPE INDEX HANDLER bm25_handler;
COMMENT ON ACCESS METHOD bm25 IS 'ranked full-text search by BM25 and BM25F';
