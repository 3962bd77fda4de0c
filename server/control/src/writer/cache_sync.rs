//! Keeps memory equal to a store that others change too: another replica, a commit whose answer was lost, or a
//! person who puts back an older copy.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use fusebox_domain::{
    access::Directory,
    model::{current::Current, endpoint::Endpoint},
};
use fusebox_host::clock::now;
use fusebox_shared::{Name, Time};
use fusebox_store as store;
use fusebox_store::{
    Connection, Result, Transaction, changes,
    changes::{Mark, News, Touched},
    conflicts,
    environments::Settings,
    services::Stored,
};
use parking_lot::Mutex;
use tokio::time::Instant;

use super::{Writer, recovery, side_file};

/// How long a request waits for a store that is slow, before it is answered from memory.
const BRIEFLY: Duration = Duration::from_millis(500);
/// A look runs to its end whoever waits for it, so it needs its own limits against a connection that leads nowhere.
/// This is the limit for a statement that reads next to nothing.
const LONGEST_QUESTION: Duration = Duration::from_secs(5);
/// The limit for reading the services that some changes have touched.
const LONGEST_UPDATE: Duration = Duration::from_secs(10);
/// The limit for reading every service.
const LONGEST_RELOAD: Duration = Duration::from_secs(120);

#[derive(Default)]
pub struct CacheSync {
    /// The last change that memory shows, and when the store was last seen to have it.
    shown: Mutex<(Mark, Option<Time>)>,
    /// When the last look that succeeded began.
    looked: Arc<tokio::sync::Mutex<Option<Instant>>>,
}

/// What has been read for memory, which takes all of it or none.
#[derive(Default)]
pub struct Update {
    directory: Option<Directory>,
    environments: Option<BTreeMap<Name, Settings>>,
    targets: Option<Vec<Endpoint>>,
    services: Vec<Stored>,
    is_whole: bool,
}

impl CacheSync {
    pub fn generation(&self) -> u64 {
        self.shown.lock().0.generation
    }

    async fn news(&self, db: &mut Connection) -> Result<News> {
        let (mark, asked) = (self.shown.lock().0.clone(), now());
        let news = store::within(LONGEST_QUESTION, changes::since(db, &mark)).await?;
        if !matches!(news, News::Backwards) {
            self.shown.lock().1 = Some(asked);
        }
        Ok(news)
    }
}

impl Update {
    pub async fn read(writer: &Writer, db: &mut Connection, touched: &Touched) -> Result<Self> {
        let is_whole = touched.everything;
        let mut update = Self { is_whole, ..Self::default() };
        if is_whole || touched.access {
            update.directory = Some(store::access::directory(db).await?);
        }
        if is_whole || touched.environments {
            update.environments = Some(store::environments::all(db).await?);
        }
        if is_whole || touched.targets {
            update.targets = Some(store::targets::all(db).await?);
        }
        if is_whole {
            update.services = store::services::all(db).await?;
        } else {
            let mut known = Vec::new();
            for id in &touched.services {
                known.push(match writer.registry.find(&id.environment, &id.name) {
                    Some(live) => live.current(),
                    None => Arc::new(Current::before_the_first(id.clone())),
                });
            }
            update.services = store::services::newer_than(db, known).await?;
        }
        Ok(update)
    }

    /// `own` publishes the services that this server has itself just changed.
    pub fn show(self, writer: &Writer, mark: Mark, own: impl FnOnce()) {
        if let Some(directory) = self.directory {
            side_file::save(&writer.store.place, &directory, mark.generation);
            writer.registry.directory.send_replace(Arc::new(directory));
        }
        if self.is_whole {
            writer.registry.keep_only(&self.services);
        }
        if let Some(environments) = self.environments {
            writer.registry.set_environments(environments);
        }
        self.services.into_iter().for_each(|stored| writer.registry.restore(stored));
        own();
        if let Some(targets) = self.targets {
            writer.registry.targets.send_replace(Arc::new(targets));
        }
        writer.sync.shown.lock().0 = mark;
        writer.registry.activity.send_replace(());
    }
}

impl Writer {
    /// Fills memory for the first time.
    pub async fn load(&self) -> Result<()> {
        let identity = store::identity::of(&self.store).await?;
        let mut transaction = self.store.begin().await?;
        let mark = changes::next(&mut transaction).await?;
        let is_older =
            side_file::check_at_start(&mut transaction, &self.store.place, mark.generation).await?;
        let is_copy = store::identity::record(&mut transaction, &identity).await?;
        if is_copy && !is_older {
            tracing::warn!(
                "the database is a copy, and may be an older one: an admin must review who has access"
            );
            recovery::ask_for_review(&mut transaction, Time(i64::MAX), now()).await?;
        }
        store::environments::add(&mut transaction, &Name::production(), now()).await?;
        self.cluster.renew(&mut transaction).await?;
        if !self.cluster.has_peers() {
            changes::open(&mut transaction, Time(i64::MAX), now()).await?;
            if is_older || is_copy {
                conflicts::draw_line_at_restore(&mut transaction).await?;
            } else {
                conflicts::draw_line_at_start(&mut transaction).await?;
            }
        }
        // Read after the commit, so that a replica which starts holds up nobody's writes. Memory has no mark yet, so
        // everything is news.
        changes::add(&mut transaction, &mark, &Touched { access: is_copy, ..Touched::default() }).await?;
        transaction.commit().await?;
        self.look().await
    }

    /// Comes up on the store anew, under a running server.
    async fn reopen(&self, mut transaction: Transaction, mark: Mark) -> Result<()> {
        tracing::error!("the store has gone backwards: agents keep what they have");
        recovery::withdraw_again(&mut transaction, &self.registry.directory(), now()).await?;
        let last_in_step = self.sync.shown.lock().1;
        if changes::open(&mut transaction, last_in_step.unwrap_or(now()), now()).await? {
            conflicts::draw_line_at_restore(&mut transaction).await?;
        }
        changes::add(&mut transaction, &mark, &Touched::everything()).await?;
        let update = Update::read(self, &mut transaction, &Touched::everything()).await?;
        transaction.commit().await?;
        update.show(self, mark, || ());
        Ok(())
    }

    /// A transaction that holds back every other writer, begun with memory equal to the store. The caller has the turn.
    pub async fn begin_in_sync(&self) -> Result<(Transaction, Mark)> {
        loop {
            let mut transaction = self.store.begin().await?;
            let mark = changes::next(&mut transaction).await?;
            match self.sync.news(&mut transaction).await? {
                News::None => return Ok((transaction, mark)),
                News::Some(_, touched) if touched.everything => {
                    // Reading every service takes long, so the other replicas' writes are not held back meanwhile.
                    drop(transaction);
                    self.follow().await?;
                }
                News::Some(last, touched) => {
                    self.show_news(&mut transaction, last, &touched).await?;
                    return Ok((transaction, mark));
                }
                News::Backwards => self.reopen(transaction, mark).await?,
            }
        }
    }

    async fn show_news(&self, db: &mut Connection, last: Mark, touched: &Touched) -> Result<()> {
        let limit = if touched.everything { LONGEST_RELOAD } else { LONGEST_UPDATE };
        store::within(limit, Update::read(self, db, touched)).await?.show(self, last, || ());
        Ok(())
    }

    /// Shows what memory has missed. False if the store has gone backwards instead. The caller has the turn.
    async fn follow(&self) -> Result<bool> {
        // It only reads, so it is dropped without waiting for the store to end it.
        let mut snapshot = store::within(LONGEST_QUESTION, self.store.urgent_snapshot()).await?;
        match self.sync.news(&mut snapshot).await? {
            News::None => {}
            News::Some(last, touched) => self.show_news(&mut snapshot, last, &touched).await?,
            News::Backwards => return Ok(false),
        }
        Ok(true)
    }

    async fn look(&self) -> Result<()> {
        if matches!(self.sync.news(&mut *self.store.urgent().await?).await?, News::None) {
            return Ok(());
        }
        let _turn = self.write_lock.lock().await;
        if !self.follow().await? {
            store::within(LONGEST_RELOAD, self.begin_in_sync()).await?;
        }
        Ok(())
    }

    /// Returns when memory has every change that was committed before the call. Callers at one time share a look.
    ///
    /// The look goes on if its caller stops waiting. Otherwise one that takes longer than any caller waits would start
    /// again and again, and memory would never catch up.
    pub async fn catch_up(self: &Arc<Self>) -> Result<()> {
        let asked = Instant::now();
        let mut looked = self.sync.looked.clone().lock_owned().await;
        if *looked >= Some(asked) {
            return Ok(());
        }
        let shared = self.clone();
        // On the writers' threads, since it takes their turn.
        let looking = self.capacity.spawn_urgent(async move {
            let began = Instant::now();
            shared.look().await?;
            *looked = Some(began);
            Result::Ok(())
        });
        looking.await.map_err(std::io::Error::other)?
    }

    /// The same for a request, which does not wait for a store that is down or slow. Tells whether it has caught up.
    pub async fn catch_up_briefly(self: &Arc<Self>) -> bool {
        let shared = self.clone();
        // On the writers' threads, since it takes their turn.
        let catching_up =
            || self.capacity.spawn_urgent(async move { store::within(BRIEFLY, shared.catch_up()).await });
        self.readiness.is_store_available() && matches!(catching_up().await, Ok(Ok(())))
    }
}
