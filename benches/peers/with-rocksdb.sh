#!/bin/sh
# Runs a command with conda-forge's RocksDB ready to link, installing it under target/ the first time:
#
#     benches/peers/with-rocksdb.sh cargo run --release --manifest-path benches/peers/Cargo.toml --features rocksdb
#
# Needs micromamba, and libclang for the bindings (Debian: libclang-dev).
set -eu

prefix="$(cd "$(dirname "$0")" && pwd)/target/rocksdb"
if [ ! -e "$prefix/lib/librocksdb.so" ]; then
    # The version must be the one whose headers the rocksdb crate ships.
    micromamba create --yes --quiet --prefix "$prefix" --channel conda-forge rocksdb=11.8.1
fi
ROCKSDB_LIB_DIR="$prefix/lib" exec "$@"
