//! PostgreSQL behind PgBouncer.

use remand_tests::Finished;
use remand_tests::pgbouncer::PgBouncer;

use crate::postgres::{TABLE, server_with};

#[test]
fn the_pooler_leads_to_its_server_in_each_mode() {
    let server = server_with(TABLE);
    for mode in ["session", "transaction", "statement"] {
        let pooler = PgBouncer::new(&server, mode, "default_pool_size = 1");
        Finished::of(pooler.psql().args(["-c", "TABLE orders"])).exits(0);
        assert!(pooler.admin("SHOW POOLS").contains(mode));
    }
}
