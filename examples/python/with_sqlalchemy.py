"""A bm25 index and a ranked search in SQLAlchemy. Connects as the PG* variables say."""

import sys

from sqlalchemy import Index, Text, create_engine, func, select, tuple_
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column


class Base(DeclarativeBase):
    pass


class Article(Base):
    __tablename__ = "articles"

    id: Mapped[int] = mapped_column(primary_key=True)
    title: Mapped[str | None] = mapped_column(Text)
    body: Mapped[str] = mapped_column(Text)


search_index = Index(
    "articles_search",
    Article.title,
    Article.body,
    postgresql_using="bm25",
    postgresql_with={"weights": "'3, 1'"},
)

engine = create_engine("postgresql+psycopg://")
search_index.create(engine, checkfirst=True)

query = sys.argv[1]
document = tuple_(Article.title, Article.body)
score = func.bm25_score(document, query).label("score")
matches = func.bm25_match(document, query)
search = select(Article.title, score).where(matches).order_by(score.desc()).limit(10)

with Session(engine) as session:
    for hit in session.execute(search):
        print(f"{hit.score}\t{hit.title}")
