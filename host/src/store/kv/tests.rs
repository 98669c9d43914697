use std::collections::BTreeMap;

use super::*;

/// Inserts, replaces and removes values of all sizes, so that pages split, merge and move.
fn churn(kv: &Kv, model: &mut BTreeMap<u128, Vec<u8>>, rng: &mut fastrand::Rng) {
    for _ in 0..150 {
        let mut batch = WriteBatch::default();
        let first = rng.u128(..100);
        for id in first..first + rng.u128(1..12) {
            kv.remove(&mut batch, (1, id)).unwrap();
            model.remove(&id);
            if rng.u8(..3) > 0 {
                let value = vec![rng.u8(..); rng.usize(..40_000)];
                batch.insert((1, id), &value);
                model.insert(id, value);
            }
        }
        kv.apply(batch).unwrap();
    }
}

fn contents(kv: &Kv) -> BTreeMap<u128, Vec<u8>> {
    let ids = kv.keys(1, 0, u128::MAX).map(Result::unwrap);
    ids.map(|id| (id, kv.get((1, id)).unwrap().unwrap())).collect()
}

/// As a kill would leave it.
fn copy_of(dir: &Path) -> tempfile::TempDir {
    let copy = tempfile::tempdir().unwrap();
    copy_files(dir, copy.path()).unwrap();
    copy
}

#[test]
fn our_snapshot_is_the_one_that_sled_would_write_and_later_writes_build_on_it() {
    let (dir, mut rng) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(1));
    let (mut kv, mut model) = (Kv::open(dir.path()).unwrap(), BTreeMap::new());
    for _ in 0..4 {
        churn(&kv, &mut model, &mut rng);
        kv.sync().unwrap();
        let left_to_sled = copy_of(dir.path());
        kv.snapshot_if_behind(0);
        let ours = snapshot::newest(dir.path()).unwrap().unwrap();

        let reopened = Kv::open(left_to_sled.path()).unwrap();
        assert!(ours == snapshot::newest(left_to_sled.path()).unwrap().unwrap());
        assert!(contents(&reopened) == model);
    }
    assert!(kv.snapshotted > kv.disk_bytes() + SEGMENT, "no segment was used twice");
    kv.close();
    assert!(contents(&Kv::open(dir.path()).unwrap()) == model);
}

#[test]
fn a_small_database_stays_small_however_often_it_is_opened() {
    let dir = tempfile::tempdir().unwrap();
    for id in 0..3 {
        let (kv, mut batch) = (Kv::open(dir.path()).unwrap(), WriteBatch::default());
        assert!(contents(&kv).into_keys().eq(0..id));
        batch.insert((1, id), b"a row");
        kv.apply(batch).unwrap();
        assert!(kv.close().unwrap().len() < 4096);
    }
}
