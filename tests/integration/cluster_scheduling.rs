//! The scheduling scenarios, under the operator.

use crate::scheduling::scenarios;
use crate::support::cluster::Namespace;

#[test]
fn the_operator_passes_the_scheduling_scenarios() {
    for scenario in scenarios() {
        let namespace = Namespace::new();
        namespace.lines(scenario.splits);
        let job = namespace.submit(scenario.name, scenario.fields.clone());
        scenario.check(&job.until("its end", |status| !status["completionTime"].is_null()), &job.parts());
    }
}
