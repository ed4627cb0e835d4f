CREATE FUNCTION bm25_tokens(text text, language text DEFAULT 'english', keep_accents boolean DEFAULT false) RETURNS text[]
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'bm25_tokens_wrapper';
COMMENT ON FUNCTION bm25_tokens(text, text, boolean) IS 'the terms that a text is indexed under';

CREATE TABLE bm25_synonyms (name text NOT NULL, words text[] NOT NULL);
COMMENT ON TABLE bm25_synonyms IS 'groups of synonyms, one to a row';
COMMENT ON COLUMN bm25_synonyms.name IS 'the value of the synonyms option of the indexes that use this group';
COMMENT ON COLUMN bm25_synonyms.words IS 'words or phrases that mean the same';
SELECT pg_catalog.pg_extension_config_dump('bm25_synonyms', '');
-- Any role's pg_dump reads the table.
GRANT SELECT ON bm25_synonyms TO PUBLIC;
-- It has no key, and a publication for all tables would otherwise refuse updates.
ALTER TABLE bm25_synonyms REPLICA IDENTITY FULL;

CREATE FUNCTION bm25_synonyms_changed() RETURNS trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'bm25_synonyms_changed_wrapper';
COMMENT ON FUNCTION bm25_synonyms_changed() IS 'makes every session read the synonyms again';

-- For each row, and always, because logical replication fires no other kind. TRUNCATE invalidates on its own.
CREATE TRIGGER changed AFTER INSERT OR UPDATE OR DELETE ON bm25_synonyms
    FOR EACH ROW EXECUTE FUNCTION bm25_synonyms_changed();
ALTER TABLE bm25_synonyms ENABLE ALWAYS TRIGGER changed;
COMMENT ON TRIGGER changed ON bm25_synonyms IS 'makes every session read the synonyms again';
