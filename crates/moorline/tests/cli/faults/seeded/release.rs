//! What a seed deploys: one plain set, one chart, or a project of both.

use serde_json::{Value, json};

use crate::support::Project;
use crate::support::dice::Dice;

#[derive(Clone, Copy, Debug)]
pub(super) enum Shape {
    Set,
    Chart,
    Project,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Form {
    Plain,
    /// A plain set under the krane profile.
    Krane,
    Chart,
}

#[derive(Clone, Debug)]
pub(super) struct Release {
    pub(super) name: &'static str,
    pub(super) form: Form,
    /// Its home comes first. Each gets objects of the same names.
    pub(super) namespaces: Vec<String>,
    /// Starts the name of each of its objects, since the releases of a project may share a namespace.
    pub(super) prefix: String,
    /// Also those that it needs through another.
    pub(super) needs: Vec<&'static str>,
}

impl Shape {
    pub(super) fn of(seed: u64) -> Self {
        match seed % 3 {
            1 => Self::Set,
            2 => Self::Chart,
            _ => Self::Project,
        }
    }
}

impl Release {
    pub(super) fn all_of(seed: u64, dice: &mut Dice, namespaces: &[String]) -> Vec<Self> {
        let alone = |name, form| {
            vec![Self {
                name,
                form,
                namespaces: namespaces.to_vec(),
                prefix: String::new(),
                needs: Vec::new(),
            }]
        };
        match Shape::of(seed) {
            Shape::Set if seed % 9 == 4 => alone("default", Form::Krane),
            Shape::Set => alone("default", Form::Plain),
            Shape::Chart => alone("shop", Form::Chart),
            Shape::Project => Self::of_a_project(dice, namespaces),
        }
    }

    fn of_a_project(dice: &mut Dice, namespaces: &[String]) -> Vec<Self> {
        let mut graph = vec![("base", vec![]), ("shop", vec!["base"])];
        if dice.one_in(2) {
            let needs = dice.pick(&[vec![], vec!["base"], vec!["base", "shop"]]);
            graph.push(("mail", needs));
        }
        let forms = [Form::Plain, Form::Chart].into_iter().cycle();
        let places = forms.skip(dice.below(2)).zip(namespaces.iter().cycle());
        let releases = graph.into_iter().zip(places);
        releases
            .map(|((name, needs), (form, namespace))| Self {
                name,
                form,
                namespaces: vec![namespace.clone()],
                prefix: format!("{name}-"),
                needs,
            })
            .collect()
    }

    pub(super) fn lease(&self) -> String {
        let (home, name) = (&self.namespaces[0], self.name);
        format!("/apis/coordination.k8s.io/v1/namespaces/{home}/leases/moorline.{name}")
    }

    /// A chart gets its password as a value.
    pub(super) fn write(&self, project: &Project, yaml: &str, password: &str) {
        let name = self.name;
        if self.form != Form::Chart {
            project.write(&format!("{name}.yaml"), yaml);
            return;
        }
        let chart = format!("apiVersion: v2\nname: {name}\nversion: 1.0.0\n");
        let template = yaml.replace(password, "{{ .Values.password }}");
        project
            .write(&format!("{name}/Chart.yaml"), chart)
            .write(&format!("{name}/templates/all.yaml"), template)
            .write(&format!("{name}.yaml"), format!("password: {password}"));
    }

    fn entry(&self) -> Value {
        let mut entry = json!({
            "name": self.name,
            "namespace": self.namespaces[0],
            "needs": Vec::from_iter(self.needs.last()),
            "options": {"allow-mass-prune": true},
        });
        let file = json!([format!("{}.yaml", self.name)]);
        if self.form == Form::Chart {
            entry["chart"] = json!({"path": self.name});
            entry["values"] = file;
        } else {
            entry["files"] = file;
        }
        entry
    }
}

/// The command that deploys them. Several get a project file, which lists dependents first.
pub(super) fn command_for(project: &Project, releases: &[Release]) -> String {
    let [release] = releases else {
        let entries = Vec::from_iter(releases.iter().rev().map(Release::entry));
        let file = json!({
            "apiVersion": "moorline.dev/v1alpha1", "kind": "Project", "name": project.namespace().name(), "releases": entries,
        });
        project.write("moorline.yaml", file.to_string());
        return "project apply --stable-for 0s".to_owned();
    };
    let name = release.name;
    let scope = release.namespaces.get(1).map_or("", |_| "--cluster-wide");
    let input = match release.form {
        Form::Plain => format!("-f {name}.yaml --profile default {scope}"),
        Form::Krane => format!("-f {name}.yaml --profile krane {scope}"),
        Form::Chart => format!("--chart {name} --values {name}.yaml"),
    };
    format!("deploy NS CTX {input} --allow-mass-prune")
}
