//! Lets the binary find a ready-built RocksDB without `LD_LIBRARY_PATH`.

fn main() {
    println!("cargo::rerun-if-env-changed=ROCKSDB_LIB_DIR");
    if std::env::var_os("CARGO_FEATURE_ROCKSDB").is_some()
        && let Ok(dir) = std::env::var("ROCKSDB_LIB_DIR")
    {
        println!("cargo::rustc-link-arg=-Wl,-rpath,{dir}");
    }
}
