//! One write to a whole fleet: Fusebox, etcd's watch, and a bare event stream, one after the other.

mod agents;
pub mod bare;
mod crowd;
mod etcd;
pub mod relays;
pub mod teams;

use std::time::Duration;

use crate::stage::Stage;

const FLEETS: [usize; 2] = [1000, 9000];

fn allow_enough_files() -> anyhow::Result<()> {
    let files = rlimit::increase_nofile_limit(1 << 20)?;
    anyhow::ensure!(
        files >= 19_000,
        "9,000 agents need 19,000 open files, and the limit is {files}"
    );
    Ok(())
}

pub fn run(stage: &Stage) -> anyhow::Result<()> {
    allow_enough_files()?;
    let ms = |time: Duration| format!("{:.0} ms", time.as_secs_f64() * 1000.0);
    let (mut rows, mut storms) = (Vec::new(), Vec::new());
    for size in FLEETS {
        let (own, receipt, storm) = stage
            .runtime
            .block_on(agents::measure(stage.folder.path(), size))?;
        let etcd = stage
            .runtime
            .block_on(etcd::measure(stage.folder.path(), size))?;
        let bare = stage.runtime.block_on(bare::measure(size))?;
        let all = [&own, &etcd, &bare];
        let ([a, b, c], ratio) = (
            all.map(|result| ms(result.to_the_last)),
            own.to_the_last.div_duration_f64(etcd.to_the_last),
        );
        rows.push(format!(
            "| {size}: to the last agent | {a} | {b} | {ratio:.2} | {c} |"
        ));
        let (complete, times) = (ms(receipt), receipt.div_duration_f64(own.to_the_last));
        rows.push(format!(
            "| {size}: to a complete receipt | {complete}, {times:.1}× that | | | |"
        ));
        let ([a, b, c], ratio) = (
            all.map(|result| format!("{:.0} KiB", result.kib_each)),
            own.kib_each / etcd.kib_each,
        );
        rows.push(format!(
            "| {size}: memory for each | {a} | {b} | {ratio:.2} | {c} |"
        ));
        storms.extend(storm.iter().map(|flip| {
            format!(
                "| {size} | {} | {} | {} |",
                ms(flip.after),
                ms(flip.saved),
                ms(flip.reached)
            )
        }));
    }
    println!(
        "\n| Agents | Fusebox | etcd | Ratio | Bare stream |\n|---|--:|--:|--:|--:|\n{}",
        rows.join("\n")
    );
    println!(
        "\n| Agents in a storm | A flip, after | Is saved in | Reaches all in |\n|---|--:|--:|--:|\n{}",
        storms.join("\n")
    );
    Ok(())
}
