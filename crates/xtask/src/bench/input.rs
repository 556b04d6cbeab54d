//! The memory that reading a large input takes.

use std::fs;

use anyhow::Result;

use super::app::{self, App};
use super::cases::namespace;
use super::contender::{Bench, Tool};

const LIST: &str = "list.json";

/// All objects are read, and a selector leaves ten of them to be planned.
pub(super) fn run(bench: &Bench<'_>) -> Result<String> {
    let temporary = tempfile::tempdir()?;
    let (folder, namespace) = (temporary.path(), namespace(bench.cluster));
    let app = App {
        objects: 100_000,
        revision: 1,
        behaviour: "log=serving",
    };
    app.write(folder)?;
    let items = fs::read_to_string(folder.join(app::JSON))?;
    let list = format!(r#"{{"apiVersion": "v1", "kind": "List", "items": {items}}}"#);
    fs::write(folder.join(LIST), list)?;

    let mut table = "| 100,000 objects as | Size | Wall time | Peak memory | Ratio |\n| --- | --: | --: | --: | --: |\n".to_owned();
    for (form, file) in [("YAML documents", app::YAML), ("One JSON List", LIST)] {
        let plan = format!("plan {namespace} -f {file} --selector app=web-0 --selector-as-filter");
        let cost = bench.measure(Tool::Moorline, folder, bench.moorline.as_os_str(), &plan)?;
        let size = fs::metadata(folder.join(file))?.len() as f64 / f64::from(1 << 20);
        let (seconds, peak) = (cost.seconds, cost.peak_mib);
        table += &format!(
            "| {form} | {size:.0} MiB | {seconds:.2} s | {peak:.0} MiB | {:.1} |\n",
            peak / size
        );
    }
    Ok(table)
}
