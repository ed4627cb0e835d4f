-- Looking after an index. Each function takes a partitioned index to mean all its partitions.

CREATE FUNCTION bm25_info(index regclass,
    OUT rows bigint, OUT terms bigint, OUT segments bigint, OUT pending_rows bigint, OUT dead_rows bigint,
    OUT bytes bigint, OUT live_bytes bigint, OUT reserved_bytes bigint,
    OUT language text, OUT keep_accents boolean, OUT positions boolean, OUT format_version integer)
    AS 'MODULE_PATHNAME', 'bm25_info_wrapper' LANGUAGE c STRICT PARALLEL RESTRICTED;
COMMENT ON FUNCTION bm25_info(regclass) IS 'what a bm25 index holds, and how it was built';

CREATE FUNCTION bm25_check(index regclass) RETURNS void
    AS 'MODULE_PATHNAME', 'bm25_check_wrapper' LANGUAGE c STRICT;
COMMENT ON FUNCTION bm25_check(regclass) IS 'raises an error if a bm25 index is damaged, or differs from its table';

CREATE FUNCTION bm25_optimize(index regclass) RETURNS void
    AS 'MODULE_PATHNAME', 'bm25_optimize_wrapper' LANGUAGE c STRICT;
COMMENT ON FUNCTION bm25_optimize(regclass) IS 'merges the segments of a bm25 index, without blocking reads or writes';
