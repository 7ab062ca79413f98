//! When to commit.

use std::{
    fmt,
    pin::Pin,
    task::{Context, Poll},
    time::Duration,
};

use futures::{
    FutureExt, Stream, StreamExt,
    stream::{self, BoxStream},
};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

/// Ends the groups of a stream that is always ready.
const MAX_GROUP_ITEMS: usize = 1024;

/// How the items of a stream are grouped into commits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Trigger {
    /// One group, then the end.
    #[default]
    Once,
    /// One group after another until the source has nothing more.
    AvailableNow,
    /// At most one group per interval, until stopped. With zero, a group as soon as the consumer
    /// asks and an item is ready. A [`Pipeline`](crate::Pipeline) then commits as often as the table
    /// can bear for good.
    ProcessingTime(Duration),
}

impl Trigger {
    /// Groups any stream. A group is one item and those that are ready with it, at most 1,024.
    ///
    /// The groups end when `items` does or `stop` is cancelled. Items that have not been taken by
    /// then stay with their source, which suits one that can be read again. **For one that
    /// cannot, such as Pixels, use [`drain`](Self::drain).**
    pub fn groups<S, T, E>(self, items: S, stop: CancellationToken) -> Groups<T, E>
    where
        S: Stream<Item = Result<T, E>> + Send + 'static,
        T: Send + 'static,
        E: Send + 'static,
    {
        Grouping { trigger: self, stop, max_items: MAX_GROUP_ITEMS, drains: false }.apply(items)
    }

    /// Groups a stream that ends by itself once `stop` is cancelled or the trigger is spent. It is
    /// read to that end, in groups of at most `max_items`, so that no item is left behind.
    pub fn drain<S, T, E>(self, items: S, stop: CancellationToken, max_items: usize) -> Groups<T, E>
    where
        S: Stream<Item = Result<T, E>> + Send + 'static,
        T: Send + 'static,
        E: Send + 'static,
    {
        Grouping { trigger: self, stop, max_items, drains: true }.apply(items)
    }
}

/// A stream of non-empty groups, one for each commit, with the items in order.
///
/// An error comes after the group of the items before it, and is the last item. Dropping a
/// `next()` future loses nothing.
#[must_use = "nothing is grouped until the stream is polled"]
pub struct Groups<T, E>(BoxStream<'static, Result<Vec<T>, E>>);

impl<T, E> Stream for Groups<T, E> {
    type Item = Result<Vec<T>, E>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.0.poll_next_unpin(context)
    }
}

impl<T, E> fmt::Debug for Groups<T, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Groups").finish_non_exhaustive()
    }
}

struct Grouping {
    trigger: Trigger,
    stop: CancellationToken,
    max_items: usize,
    /// Whether the stream ends by itself when it should, and must be read to that end.
    drains: bool,
}

impl Grouping {
    fn apply<S, T, E>(self, items: S) -> Groups<T, E>
    where
        S: Stream<Item = Result<T, E>> + Send + 'static,
        T: Send + 'static,
        E: Send + 'static,
    {
        let grouper = Grouper {
            grouping: self,
            items: items.boxed(),
            last_group_at: None,
            error: None,
            has_ended: false,
        };
        let groups = stream::unfold(grouper, |mut grouper| async move {
            let group = grouper.next_group().await;
            let item = if group.is_empty() { Err(grouper.error.take()?) } else { Ok(group) };
            Some((item, grouper))
        });
        Groups(groups.fuse().boxed())
    }
}

struct Grouper<T, E> {
    grouping: Grouping,
    items: BoxStream<'static, Result<T, E>>,
    last_group_at: Option<Instant>,
    error: Option<E>,
    has_ended: bool,
}

impl<T, E> Grouper<T, E> {
    /// Empty only at the end.
    async fn next_group(&mut self) -> Vec<T> {
        let Grouping { trigger, ref stop, max_items, drains } = self.grouping;
        let mut group = Vec::new();
        if let (Trigger::ProcessingTime(interval), Some(last)) = (trigger, self.last_group_at) {
            let pause = interval.saturating_sub(last.elapsed());
            if !pause.is_zero() && !self.has_ended {
                stop.run_until_cancelled(sleep(pause)).await;
            }
        }
        while !self.has_ended && group.len() < max_items {
            let item = if drains && (group.is_empty() || trigger == Trigger::Once) {
                self.items.next().await
            } else if group.is_empty() {
                stop.run_until_cancelled(self.items.next()).await.flatten()
            } else if let Some(ready) = self.items.next().now_or_never() {
                ready
            } else {
                break;
            };
            match item {
                Some(Ok(item)) => group.push(item),
                end => {
                    self.error = end.and_then(Result::err);
                    self.has_ended = true;
                }
            }
        }
        self.has_ended |= trigger == Trigger::Once;
        self.last_group_at = Some(Instant::now());
        group
    }
}
