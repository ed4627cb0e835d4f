-- A column's type decides whether it is searched or filtered on, so one default class serves every type, including
-- those of extensions installed later. Comparison operators are not members: they are answered only beside a search.

CREATE OPERATOR CLASS bm25_ops DEFAULT FOR TYPE anyelement USING bm25 AS STORAGE anyelement;
COMMENT ON OPERATOR FAMILY bm25_ops USING bm25 IS 'searches a column that holds text, and filters on any other';
COMMENT ON OPERATOR CLASS bm25_ops USING bm25 IS 'searches a column that holds text, and filters on any other';

CREATE OPERATOR CLASS bm25_keyword_ops FOR TYPE anyelement USING bm25 AS STORAGE anyelement;
COMMENT ON OPERATOR FAMILY bm25_keyword_ops USING bm25 IS 'filters on a text column instead of searching it';
COMMENT ON OPERATOR CLASS bm25_keyword_ops USING bm25 IS 'filters on a text column instead of searching it';
