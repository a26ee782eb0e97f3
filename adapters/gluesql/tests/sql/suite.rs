//! All ten macros of gluesql-test-suite.

macro_rules! whole_suite {
    ($module:ident, $storage:ty, $wrap:expr) => {
        mod $module {
            use gluesql_core::prelude::Glue;
            use gluesql_test_suite::*;
            use tempfile::TempDir;

            struct Case {
                glue: Glue<$storage>,
                _dir: TempDir,
            }

            impl Tester<$storage> for Case {
                fn new(_: &str) -> Self {
                    let dir = TempDir::new().unwrap();
                    Self { glue: Glue::new($wrap(crate::open(&dir))), _dir: dir }
                }

                fn get_glue(&mut self) -> &mut Glue<$storage> {
                    &mut self.glue
                }
            }

            generate_store_tests!(test, Case);
            generate_alter_table_tests!(test, Case);
            generate_custom_function_tests!(test, Case);
            generate_index_tests!(test, Case);
            generate_transaction_tests!(test, Case);
            generate_alter_table_index_tests!(test, Case);
            generate_transaction_alter_table_tests!(test, Case);
            generate_transaction_index_tests!(test, Case);
            generate_metadata_table_tests!(test, Case);
            generate_metadata_index_tests!(test, Case);
        }
    };
}

whole_suite!(in_memory, gluesql_overspill_storage::OverspillStorage, std::convert::identity);
whole_suite!(spilled, crate::spilling::Spilling, crate::spilling::Spilling);
