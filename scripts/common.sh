# shellcheck shell=bash
# Sourced by the other scripts: moves to the project's root and says which Postgres is meant.

set -euo pipefail
shopt -s inherit_errexit nullglob
cd "$(dirname "${BASH_SOURCE[0]}")/.."

SUPPORTED_MAJORS='1[5-8]'

fail() {
    echo "error: $*" >&2
    exit 1
}

extension_version() {
    sed -n "s/^default_version = '\(.*\)'/\1/p" bm25.control
}

postgres_major() {
    "${PG_CONFIG:-pg_config}" --version | sed -E 's/^PostgreSQL ([0-9]+).*/\1/'
}

# Runs a cargo command with the features of our Postgres.
cargo_for_postgres() {
    local major
    major=$(postgres_major)
    [[ $major =~ ^$SUPPORTED_MAJORS$ ]] ||
        fail "this is Postgres $major; set PG_CONFIG to the pg_config of Postgres 15 to 18"
    PGRX_PG_CONFIG_PATH=$(command -v "${PG_CONFIG:-pg_config}") \
        cargo "$1" --locked --features "pg$major" "${@:2}"
}

package_name() {
    echo "bm25-$(extension_version)-pg$(postgres_major)-linux-$(uname -m)"
}
