"""Ranked search with psycopg. Connects as the PG* environment variables say."""

import sys

import psycopg

SEARCH = """
    SELECT title, bm25_score((title, body), %(query)s) AS score
    FROM articles
    WHERE (title, body) @@@ %(query)s
    ORDER BY score DESC
    LIMIT %(limit)s
"""

with psycopg.connect() as connection:
    for title, score in connection.execute(SEARCH, {"query": sys.argv[1], "limit": 10}):
        print(f"{score}\t{title}")
