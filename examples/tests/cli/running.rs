//! The settings that trade freshness, history and cost, and what `status` says of storage.

use crate::support::{Finished, Shop, Workspace};

fn figure(status: &Finished, key: &str) -> u64 {
    let value = status.out.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix('='));
    value.unwrap().parse().unwrap()
}

fn bytes_in(folder: &std::path::Path) -> u64 {
    let size = |path: std::path::PathBuf| match path.is_dir() {
        // The job's reports are no part of the table.
        true if path.ends_with("_jobs") => 0,
        true => bytes_in(&path),
        // The pointer to the last checkpoint belongs to no version.
        false if path.ends_with("_last_checkpoint") => 0,
        false => path.metadata().unwrap().len(),
    };
    folder.read_dir().unwrap().map(|entry| size(entry.unwrap().path())).sum()
}

#[tokio::test]
async fn status_accounts_for_every_byte_and_shows_the_retention() {
    let (work, shop) = (Workspace::new(), Shop::start().await);
    let status = "status --database shop --table item --target-path lake/item \
                  --checkpoint-location spool";
    for (name, flags, seconds) in
        [("a", "", 3600), ("b", "--retention 2d", 172_800), ("c", "", 172_800)]
    {
        shop.insert(0..50, name).await;
        work.succeed(&shop.merge(&format!("--checkpoint-location spool {flags}"))).await;
        assert_eq!(figure(&work.succeed(status).await, "retention_seconds"), seconds);
    }
    let shown = work.succeed(status).await;
    assert_eq!(figure(&shown, "stored_bytes"), bytes_in(&work.path("lake/item")));
    assert!(figure(&shown, "history_bytes") > figure(&shown, "live_bytes"), "{}", shown.out);

    work.succeed("vacuum lake/item --retain-hours 0").await;
    let vacuumed = work.succeed(status).await.printed(&["history_bytes=0"]);
    assert_eq!(figure(&vacuumed, "live_bytes"), figure(&shown, "live_bytes"));
}

#[tokio::test]
async fn a_short_interval_states_its_cost_at_the_start() {
    let (work, shop) = (Workspace::new(), Shop::start().await);
    let mut job = work.start(&shop.merge("--trigger-mode processing-time --trigger-interval 10ms"));
    job.until_logged("a commit every 10ms is up to 8640000 a day").await;
    job.signal("TERM").await.succeeded();
}

#[cfg(target_os = "linux")]
#[tokio::test(flavor = "multi_thread")]
async fn large_rows_stay_within_the_memory_limit() {
    use rand::SeedableRng;
    use rand::distr::{Alphanumeric, SampleString};

    let (work, shop) = (Workspace::new(), Shop::start().await);
    let mut random = rand_xoshiro::Xoshiro256PlusPlus::seed_from_u64(0);
    let text = Alphanumeric.sample_string(&mut random, 2 << 20);
    for id in 0..400 {
        shop.insert(id..id + 1, &text[id as usize..][..1 << 20]).await;
    }
    let job = work.start(&shop.merge("--trigger-mode processing-time --memory-limit 256MiB"));
    work.until_rows("lake/item", 400).await;
    let peak = job.peak_mebibytes();
    assert!(peak <= 256, "{peak} MiB");
    job.signal("TERM").await.succeeded();
}
