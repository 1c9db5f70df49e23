//! The misfortunes that bring back the past, or take the present away: a restore, a rollback, and the CRD's deletion.

use std::{sync::Arc, time::Duration};

use jiff::SignedDuration;
use kube::ResourceExt;
use sickbay_api::{Quarantine, ValidationRequest, keys::ORIGINAL_UID_ANNOTATION};
use sickbay_core::{effect::Effect, fleet::LONGEST_WRITE};

use crate::{
    server::{Custom, Server, open_sessions},
    table::Table,
    truth::Truth,
    world::World,
};

/// How long the API server is down while etcd is put back.
const ROLLBACK_TAKES: Duration = Duration::from_secs(240);

type Backup = (Vec<Arc<Quarantine>>, Vec<Arc<ValidationRequest>>);

#[derive(Default)]
pub struct Copies {
    backup: Option<Backup>,
    /// The sessions that a restore or a deletion has taken, as they were then. A write of theirs may still be on its way.
    pub lost: Vec<Arc<Quarantine>>,
    /// With what was true of each Node at that time, and the policy's name.
    etcd: Option<(Server, Vec<Truth>, &'static str)>,
}

/// Replaces the table's objects with new ones made from `backup`, which come without a status.
fn restore<K: Custom>(table: &mut Table<K>, backup: Vec<Arc<K>>, now: jiff::Timestamp) {
    table.all().map(|it| it.name_any()).collect::<Vec<_>>().iter().for_each(|name| table.remove(name));
    for mut object in backup.into_iter().map(Arc::unwrap_or_clone).filter(|it| it.meta().deletion_timestamp.is_none()) {
        object.set_status(None);
        table.create(object, now).unwrap();
    }
}

impl Copies {
    /// The sessions that a write to the node may come from: the open ones, and then the lost ones, latest first.
    pub fn open_or_lost<'s>(&'s self, server: &'s Server, node: &'s str) -> impl Iterator<Item = &'s Arc<Quarantine>> {
        let lost = self.lost.iter().rev().filter(move |session| session.is_open() && session.spec.node_name == node);
        open_sessions(server, node).chain(lost)
    }
}

impl World {
    pub fn back_up_or_restore(&mut self) {
        let Some((sessions, requests)) = self.copies.backup.take() else {
            let (sessions, requests) = (self.server.sessions.all().cloned(), self.server.requests.all().cloned());
            self.copies.backup = Some((sessions.collect(), requests.collect())).filter(|it: &Backup| !it.0.is_empty());
            return;
        };
        if !self.server.reapply_crd() {
            return;
        }
        self.tell(|| "the backup is restored".into());
        self.copies.lost.extend(self.server.sessions.all().cloned());
        restore(&mut self.server.sessions, sessions, self.now);
        restore(&mut self.server.requests, requests, self.now);
        for copy in self.server.sessions.all() {
            let index = self.index_of(&copy.spec.node_name);
            let truth = &mut self.sites[index].truth;
            match copy.annotations().contains_key(ORIGINAL_UID_ANNOTATION) {
                true => truth.copies.extend(copy.uid().filter(|_| copy.spec.origin.is_none())),
                // Nothing tells it from a new object, so a request in it is one that a person makes now.
                false => truth.excused.extend(copy.uid().filter(|_| copy.spec.release.is_some())),
            }
        }
        self.note_writes_in_doubt();
        self.note_lost_history();
    }

    /// For a moment at which no write is on its way to the server, but for those that have gone astray.
    pub fn forget_lost_sessions(&mut self) {
        let may_land = self.strays.iter().any(|(sent_at, _)| self.now < LONGEST_WRITE.after(*sent_at));
        if !may_land && self.server.sessions.all().all(|it| it.metadata.deletion_timestamp.is_none()) {
            self.copies.lost.clear();
        }
    }

    pub fn delete_crd(&mut self) {
        self.server.is_crd_terminating = true;
        self.copies.lost.extend(self.server.sessions.all().cloned());
        let names: Vec<_> = self.server.sessions.all().map(|it| it.name_any()).collect();
        names.iter().for_each(|name| self.server.sessions.delete(name));
        self.note_writes_in_doubt();
        self.note_lost_history();
    }

    pub fn copy_or_roll_back(&mut self) {
        let Some((earlier, truths, policy)) = self.copies.etcd.take() else {
            let truths = self.sites.iter().map(|site| site.truth.clone()).collect();
            self.copies.etcd = Some((self.server.clone(), truths, self.policy));
            return;
        };
        self.tell(|| "etcd is rolled back".into());
        self.count("rollbacks");
        self.now += ROLLBACK_TAKES;
        self.server.roll_back(&earlier);
        self.policy = policy;
        for (site, then) in self.sites.iter_mut().zip(truths) {
            site.truth.roll_back(&then);
            site.truth.forget_unsaved(&site.machine);
            site.machine.lose_api_server(self.now);
        }
        self.note_lost_history();
        self.restart_controller(SignedDuration::ZERO);
        // No write outlives the API server.
        self.strays.clear();
    }

    fn note_writes_in_doubt(&mut self) {
        for site in &mut self.sites {
            let name = site.machine.name;
            let mut sent = self.controller.sent.iter().flat_map(|sent| &sent.action);
            let is_on_its_way = sent.any(|action| matches!(action, Effect::Node(patch) if patch.node().name() == name));
            site.truth.were_lost_in_mid_write |= is_on_its_way || self.server.nodes.has_news_of(name);
        }
    }

    fn note_lost_history(&mut self) {
        for site in &mut self.sites {
            (site.truth.repairs_in_a_row, site.truth.sessions_were_lost) = (0, true);
        }
    }
}

impl Server {
    fn roll_back(&mut self, earlier: &Self) {
        self.nodes.roll_back(&earlier.nodes);
        self.healths.roll_back(&earlier.healths);
        self.policies.roll_back(&earlier.policies);
        self.rules.roll_back(&earlier.rules);
        self.rollouts.roll_back(&earlier.rollouts);
        self.sessions.roll_back(&earlier.sessions);
        self.requests.roll_back(&earlier.requests);
        self.jobs.roll_back(&earlier.jobs);
        self.test_pods.roll_back(&earlier.test_pods);
        self.config_maps.roll_back(&earlier.config_maps);
        self.objects.clone_from(&earlier.objects);
        self.device_rules.stored.clone_from(&earlier.device_rules.stored);
        (self.has_guard, self.is_crd_terminating) = (earlier.has_guard, earlier.is_crd_terminating);
    }
}
