//! A unit as systemd lists it, and its object's path.

use zbus::OwnedObjectPath;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Unit {
    pub name: String,
    /// Such as `loaded`, `not-found`, `bad-setting` or `masked`.
    pub load: String,
    /// Such as `active`, `activating`, `inactive` or `failed`.
    pub active: String,
    pub sub: String,
    /// Whether a job for it is queued or running.
    pub has_job: bool,
}

pub(super) type Row = (
    String,
    String,
    String,
    String,
    String,
    String,
    OwnedObjectPath,
    u32,
    String,
    OwnedObjectPath,
);

const PREFIX: &str = "/org/freedesktop/systemd1/unit/";

impl From<Row> for Unit {
    fn from((name, _, load, active, sub, _, _, job, _, _): Row) -> Self {
        Self {
            name,
            load,
            active,
            sub,
            has_job: job != 0,
        }
    }
}

pub(super) fn path_of(unit: &str) -> String {
    let mut path = PREFIX.to_owned();
    for (index, byte) in unit.bytes().enumerate() {
        if byte.is_ascii_alphabetic() || (index > 0 && byte.is_ascii_digit()) {
            path.push(byte.into());
        } else {
            path.push_str(&format!("_{byte:02x}"));
        }
    }
    path
}

pub(super) fn name_at(path: &str) -> Option<String> {
    let mut pieces = path.strip_prefix(PREFIX)?.split('_');
    let mut name = pieces.next()?.to_owned();
    for piece in pieces {
        let (code, rest) = piece.split_at_checked(2)?;
        name.push(u8::from_str_radix(code, 16).ok()?.into());
        name.push_str(rest);
    }
    Some(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_are_spelt_as_systemd_spells_them() {
        let path = path_of("1a-b_2@c.service");
        assert_eq!(path, format!("{PREFIX}_31a_2db_5f2_40c_2eservice"));
        assert_eq!(name_at(&path).unwrap(), "1a-b_2@c.service");
    }
}
