name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    name: Postgres ${{ matrix.postgres }}
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        postgres: [15, 16, 17, 18]
    env:
      PG_CONFIG: /usr/lib/postgresql/${{ matrix.postgres }}/bin/pg_config
    steps:
      - uses: actions/checkout@v4
      - name: Add the PostgreSQL project's apt repository
        run: sudo /usr/share/postgresql-common/pgdg/apt.postgresql.org.sh -y
      - name: Install Rust
        run: |
          rustup toolchain install 1.95 --profile minimal --component clippy,rustfmt
          rustup default 1.95
      - uses: Swatinem/rust-cache@v2
        with:
          key: pg${{ matrix.postgres }}
      - name: Install the Postgres to upgrade from
        if: matrix.postgres != 15
        run: |
          old=/usr/lib/postgresql/15/bin/pg_config
          PG_CONFIG=$old scripts/setup build
          echo "OLD_PG_CONFIG=$old" >> "$GITHUB_ENV"
      - run: make lint
      - run: make test
      - run: make test-package OLD_PG_CONFIG=
      - uses: actions/upload-artifact@v4
        with:
          name: bm25-pg${{ matrix.postgres }}
          path: dist/
