//! Picks the broker, the network, the queues and the listeners.

use std::time::Duration;

use amqp_broker::{Profile, QueueKind};

use super::{DeadLetterExchange, Dice, LadderPolicy, QueuePlan, Rights, Setting, Style, Theme};

/// The last two take far longer to run than the rest.
const THEMES: [(usize, Theme); 10] = [
    (900, Theme::Mixed),
    (250, Theme::Restarts),
    (300, Theme::Controls),
    (200, Theme::Poison),
    (100, Theme::LongJobs),
    (30, Theme::SlowKey),
    (50, Theme::Alarm),
    (146, Theme::Looking),
    (15, Theme::SlowLink),
    (5, Theme::HugeMessages),
];
const DELIVERY_LIMITS: [Option<u32>; 6] = [None, None, Some(3), Some(3), Some(4), Some(10)];

pub(super) fn pick_setting(dice: &mut Dice) -> Setting {
    let theme = dice.weighted(&THEMES);
    let chances = [(25, Profile::Production), (20, Profile::SlowQuorum), (10, Profile::RabbitMq43)];
    let profiles: Vec<_> = chances.into_iter().filter(|(chance, _)| dice.percent(*chance)).map(|it| it.1).collect();
    let is_quorum_by_default = profiles.contains(&Profile::Production) || dice.percent(30);

    let mut setting = Setting {
        theme,
        profiles,
        default_queue_type: if is_quorum_by_default { QueueKind::Quorum } else { QueueKind::Classic },
        delivery_limit: dice.one_of(&DELIVERY_LIMITS),
        ladder_policy: LadderPolicy::None,
        consumer_timeout: Duration::from_mins(30),
        round_trip: Duration::from_millis(dice.one_of(&[2, 2, 6, 20, 50, 200])),
        bytes_per_second: dice.one_of(&[0, 0, 10_000_000, 1_000_000]),
        heartbeat: Duration::from_secs(10),
        instances: dice.number(1..=3),
        rights: dice.weighted(&[(7, Rights::All), (2, Rights::NoConfigure), (1, Rights::ReadOnly)]),
        retries_sends: dice.percent(40),
        serves_requests: dice.percent(25),
        shutdown_timeout: dice.percent(25).then_some(Duration::from_secs(2)),
        restart_pause: dice.time_up_to(Duration::from_secs(3)),
    };
    match theme {
        Theme::LongJobs => {
            setting.consumer_timeout = Duration::from_mins(dice.one_of(&[2, 5, 30, 30]));
            // Heartbeats are nearly all the work of a long run.
            setting.heartbeat = Duration::from_secs(60);
        }
        Theme::SlowKey => {
            setting.instances = 1;
            setting.rights = Rights::All;
        }
        Theme::SlowLink => setting.bytes_per_second = 100_000,
        Theme::HugeMessages => {
            setting.instances = 1;
            setting.bytes_per_second = 0;
        }
        _ => {}
    }
    setting
}

pub(super) fn pick_queues(dice: &mut Dice, setting: &Setting) -> Vec<QueuePlan> {
    let may_have_two = matches!(setting.theme, Theme::Mixed | Theme::Restarts | Theme::Controls | Theme::Poison);
    let names = if may_have_two && dice.percent(25) { &["orders", "invoices"][..] } else { &["orders"] };
    names.iter().map(|name| pick_queue(dice, setting, name)).collect()
}

fn pick_queue(dice: &mut Dice, setting: &Setting, name: &'static str) -> QueuePlan {
    let kind = if dice.percent(75) { QueueKind::Quorum } else { QueueKind::Classic };
    let names_its_kind = kind != setting.default_queue_type || dice.percent(50);
    let may_name_a_limit = kind == QueueKind::Quorum && names_its_kind;
    let may_reply = setting.rights != Rights::ReadOnly && setting.theme != Theme::Alarm;

    let mut queue = QueuePlan {
        name,
        kind,
        names_its_kind,
        is_declared_by_app: setting.rights == Rights::All && dice.percent(70),
        delivery_limit: dice.one_of(&DELIVERY_LIMITS).filter(|_| may_name_a_limit),
        dead_letter_exchange: dice.weighted(&[
            (2, DeadLetterExchange::None),
            (1, DeadLetterExchange::ByArgument),
            (1, DeadLetterExchange::ByPolicy),
        ]),
        has_single_active_consumer: dice.percent(25),
        style: dice.weighted(&[
            (4, Style::Plain),
            (3, Style::OrderedByKey),
            (1, Style::Batch),
            (if may_reply { 2 } else { 0 }, Style::Replying),
            (1, Style::ManualAck),
        ]),
        concurrency: dice.one_of(&[1, 1, 1, 2, 4, 8]),
        prefetch: dice.one_of(&[None, None, None, None, Some(1), Some(3), Some(10)]),
        retries_later: dice.percent(10),
    };
    if setting.theme == Theme::SlowKey {
        queue.style = Style::OrderedByKey;
        queue.concurrency = dice.one_of(&[2, 8]);
    }
    if matches!(setting.theme, Theme::SlowKey | Theme::HugeMessages) {
        queue.prefetch = None;
    }
    queue
}
