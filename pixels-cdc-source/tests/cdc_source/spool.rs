//! The spool on local disk.

use std::fs;
use std::path::{Path, PathBuf};

use futures::StreamExt;
use pixels_cdc_source::*;
use tempfile::TempDir;

use crate::support::{Shop, assert_fails, drain, ids, until};

struct Job {
    shop: Shop,
    folder: TempDir,
}

impl Job {
    /// Has spooled the ids 1 to `count` at those offsets, ten to a frame, and released nothing.
    async fn with_spooled(count: i64) -> Self {
        let shop = Shop::with(Simulator::builder().max_reply_records(10)).await;
        let job = Self { shop, folder: tempfile::tempdir().unwrap() };
        job.shop.publish_in_order(1..count + 1).await;
        assert_eq!(drain(job.source(), None).await.unwrap().is_empty(), count == 0);
        job
    }

    fn source(&self) -> CdcSourceBuilder {
        self.shop.source().spool(self.folder.path()).target("table-1", None)
    }

    fn file(&self, name: &str) -> PathBuf {
        self.folder.path().join("spool/shop/item").join(name)
    }

    fn first_segment(&self) -> PathBuf {
        self.file("segments/00000000000000000001.seg")
    }

    async fn info(&self) -> SpoolInfo {
        SpoolLocation::local(self.folder.path()).inspect("shop", "item").await.unwrap().remove(0)
    }
}

fn edit(path: &Path, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(path).unwrap();
    change(&mut bytes);
    fs::write(path, bytes).unwrap();
}

#[tokio::test]
async fn a_restart_replays_exactly_what_is_not_committed_and_then_polls() {
    let job = Job::with_spooled(150).await;
    let id = job.info().await.id;
    job.shop.publish_in_order(151..161).await;
    let batches = drain(job.source(), Some(105)).await.unwrap();
    assert!(ids(&batches).into_iter().eq(106..=160));
    assert_eq!((batches[0].first_offset, job.info().await.pending_after(Some(105))), (106, 55));

    assert!(drain(job.source(), Some(160)).await.unwrap().is_empty());
    assert_eq!((job.info().await.bytes, job.info().await.id), (0, id));
    job.shop.publish_in_order(161..162).await;
    assert_eq!(drain(job.source(), Some(160)).await.unwrap()[0].first_offset, 161);
}

#[tokio::test]
async fn a_fresh_spool_has_an_id_of_its_own() {
    assert_ne!(
        Job::with_spooled(0).await.info().await.id,
        Job::with_spooled(0).await.info().await.id
    );
}

#[tokio::test]
async fn a_second_holder_is_refused_before_it_polls() {
    let job = Job::with_spooled(0).await;
    let (first, polls) = (job.source().open().await.unwrap(), job.shop.0.poll_count());
    assert!(matches!(job.source().open().await, Err(Error::SpoolLocked { .. })));
    assert_eq!(job.shop.0.poll_count(), polls);
    first.handle().close().await.unwrap();
    job.source().open().await.unwrap();
}

#[tokio::test]
async fn a_spool_that_does_not_fit_its_target_is_refused_with_the_way_out() {
    let job = Job::with_spooled(20).await;
    let way_out = "new checkpoint location";
    assert_fails(drain(job.source(), Some(21)).await, &["older copy", way_out]);
    assert_fails(drain(job.source().target("table-2", None), None).await, &["made again", way_out]);
    drain(job.source(), Some(20)).await.unwrap();
    assert_fails(drain(job.source(), Some(10)).await, &["no longer has", way_out]);
}

#[tokio::test]
async fn changes_for_a_replaced_target_are_replayed_only_on_request() {
    for (policy, replayed) in [(OnReplacedTarget::Replay, 5), (OnReplacedTarget::Discard, 0)] {
        let job = Job::with_spooled(20).await;
        let source = || job.source().target("table-1", Some("imported".into()));
        let refusal = drain(source(), Some(15)).await;
        assert!(matches!(refusal, Err(Error::TargetReplaced { record_count: 5, .. })));
        assert_eq!(
            ids(&drain(source().on_replaced_target(policy), Some(15)).await.unwrap()).len(),
            replayed
        );
        assert_eq!(ids(&drain(source(), Some(15)).await.unwrap()).len(), replayed);
    }
}

#[tokio::test]
async fn a_torn_tail_is_cut_off_and_counted_as_a_possible_gap() {
    let job = Job::with_spooled(30).await;
    edit(&job.first_segment(), |bytes| bytes.truncate(bytes.len() - 7));
    let source = job.source().open().await.unwrap();
    assert_eq!(source.handle().stats().possible_gaps, 1);
    source.handle().close().await.unwrap();
    job.shop.publish_in_order(31..32).await;
    assert!(ids(&drain(job.source(), None).await.unwrap()).into_iter().eq((1..=20).chain([31])));
}

#[tokio::test]
async fn damage_elsewhere_names_the_file() {
    for name in ["segments/00000000000000000001.seg", "manifest.json"] {
        let job = Job::with_spooled(30).await;
        edit(&job.file(name), |bytes| bytes[90] ^= 1);
        assert_fails(drain(job.source(), None).await, &[name, "damaged"]);
    }
}

#[tokio::test]
async fn a_later_format_is_refused_by_name() {
    let job = Job::with_spooled(1).await;
    edit(&job.first_segment(), |bytes| {
        bytes[8] = 2;
        let checksum = crc32fast::hash(&bytes[..12]);
        bytes[12..16].copy_from_slice(&checksum.to_le_bytes());
    });
    assert_fails(drain(job.source(), None).await, &["1.seg", "version 2"]);
    fs::write(job.file("manifest.json"), r#"{"version":3}"#).unwrap();
    assert_fails(drain(job.source(), None).await, &["manifest.json", "version 3"]);
}

#[tokio::test]
async fn polling_pauses_at_the_size_limit_until_offsets_are_released() {
    let job = Job::with_spooled(0).await;
    job.shop.publish_in_order(1..501).await;
    let source = job.source().buckets([0]).spool_size_limit(1000).open().await.unwrap();
    let (handle, mut changes) = (source.handle(), source.resume_after(None).await.unwrap());
    let mut batches = vec![changes.next().await.unwrap().unwrap()];
    until(|| handle.stats().spool_bytes >= 1000).await;
    assert!(handle.stats().oldest_unreleased_age.is_some());
    while let offset @ ..500 = batches[batches.len() - 1].last_offset {
        assert!(handle.stats().spool_bytes < 1300);
        handle.release(offset).await.unwrap();
        batches.push(changes.next().await.unwrap().unwrap());
    }
    assert!(ids(&batches).into_iter().eq(1..=500));
    assert_fails(handle.release(501).await, &["501"]);
}

#[tokio::test]
async fn pulled_records_wait_in_the_spool() {
    let job = Job::with_spooled(0).await;
    job.shop.publish_in_order(1..4).await;
    let location = SpoolLocation::local(job.folder.path());
    let pulled = pull(&job.shop.0.polling_endpoint(), "shop", "item", &[0], Some(&location)).await;
    assert_eq!((pulled.unwrap().len(), job.shop.0.queued_count()), (3, 0));
    assert_eq!(ids(&drain(job.source(), None).await.unwrap()), [1, 2, 3]);
}

#[tokio::test]
async fn a_name_cannot_lead_out_of_the_checkpoint_location() {
    let job = Job::with_spooled(0).await;
    let location = SpoolLocation::local(job.folder.path());
    pull(&job.shop.0.polling_endpoint(), "..", "../x", &[0], Some(&location)).await.unwrap();
    assert!(job.folder.path().join("spool/=2E=2E/=2E=2E=2Fx/manifest.json").exists());
}
