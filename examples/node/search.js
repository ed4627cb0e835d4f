// Ranked search with node-postgres. Connects as the PG* environment variables say.
import pg from "pg";

const pool = new pg.Pool();
const { rows } = await pool.query(
  `SELECT title, bm25_score((title, body), $1) AS score
   FROM articles
   WHERE (title, body) @@@ $1
   ORDER BY score DESC
   LIMIT $2`,
  [process.argv[2], 10],
);
for (const { score, title } of rows) console.log(`${score}\t${title}`);
await pool.end();
