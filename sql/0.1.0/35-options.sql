CREATE FUNCTION bm25_set_option(index regclass, option text, value text) RETURNS void
    AS 'MODULE_PATHNAME', 'bm25_set_option_wrapper' LANGUAGE c;
COMMENT ON FUNCTION bm25_set_option IS 'changes one option of an index and of its partitions; NULL restores the default';
