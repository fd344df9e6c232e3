//! Gives some of a scenario's sends a delay, and the ladder a policy.

use std::time::Duration;

use super::{Action, Dice, LadderPolicy, Manner, Rights, Scenario, Theme};

const LONGEST_DELAY: Duration = Duration::from_secs(90);
const POLICIES: [(usize, LadderPolicy); 6] = [
    (5, LadderPolicy::None),
    (1, LadderPolicy::RejectPublish),
    (1, LadderPolicy::DeadLetterKey),
    (1, LadderPolicy::MessageTtl),
    (1, LadderPolicy::DropHead),
    (1, LadderPolicy::Expires),
];

pub(super) fn add_delays(dice: &mut Dice, scenario: &mut Scenario) {
    let Scenario { setting, queues, messages, steps } = scenario;
    let has_sends = matches!(setting.theme, Theme::Mixed | Theme::Restarts | Theme::Controls);
    if !has_sends || setting.rights != Rights::All || !dice.percent(35) {
        return;
    }
    setting.ladder_policy = dice.weighted(&POLICIES);
    // Instances come and go, and only a sender that runs makes up for such a policy.
    let needs_lasting_sender = setting.ladder_policy.harms_fallback();
    for queue in queues {
        queue.retries_later &= !needs_lasting_sender;
    }

    for step in steps {
        let Action::Send { instance, manner, messages: ids } = &mut step.action else { continue };
        if matches!(manner, Manner::Packed | Manner::ByOperator) || !dice.percent(60) {
            continue;
        }
        if needs_lasting_sender {
            *instance = None;
        }
        for id in ids {
            messages[id.0].delay = Some(dice.time_up_to(LONGEST_DELAY));
        }
    }
}
